//! The order of syncing, locking, deciding, appending and publishing.

use super::sync::{Cursor, Exchange, SyncFailure};
use super::{Consistency, Fallback, LastSync, Ledger, Link, Snapshot, Traffic, Transaction};
use crate::error::{Error, Result};
use crate::ledger::journal::line::{self, Writer};
use crate::ledger::journal::{Appender, Note};
use crate::model::{Body, Record, Withdrawal};

/// A decision whose records are ready to be written, with the journal's lock.
struct Decided<'a, T> {
    outcome: T,
    transaction: Transaction,
    appender: Appender<'a>,
    /// Whether another process appended while the records were being signed.
    is_overtaken: bool,
}

impl Ledger {
    /// Runs `decide` on the journal, and writes the records that it adds. `Ok` means that they are on disk or, for a
    /// claim, on the remote. `decide` is retried whenever another clone writes first, so it must have no side effects
    /// outside the transaction.
    pub fn transact<T>(
        &self,
        consistency: Consistency,
        mut decide: impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        match (&self.link, consistency) {
            (None, Consistency::Exclusive(_)) => self.claim_here(&mut decide, false),
            (None, _) | (_, Consistency::Local) => self.here(&mut decide, false),
            (Some(link), Consistency::Shared) => self.share(link, &mut decide),
            (Some(link), Consistency::Exclusive(fallback)) => {
                let mut in_flight = Vec::new();
                // A watchdog check has just pulled, or failed to, to learn what to judge, so a verdict reuses that
                // result.
                let is_verdict = fallback == Fallback::Verdict;
                let failure = if is_verdict {
                    self.last_failure.borrow().clone()
                } else {
                    None
                };
                let claim = || {
                    self.exchange(link, is_verdict, |exchange| {
                        self.claim(exchange, &mut decide, &mut in_flight)
                    })
                };
                let claimed = failure.map_or_else(claim, Err);
                match claimed.map_err(|failure| self.fall_back(failure, fallback)) {
                    Err(Ok(())) => self.claim_here(&mut decide, true),
                    Ok(decided) => self.withdraw(&in_flight).and(decided),
                    Err(Err(error)) if in_flight.is_empty() => Err(error),
                    Err(Err(error)) => self.withdraw(&in_flight).and(Err(error.hint(
                        "the push may yet arrive; run `kittyclaw journal sync` in this clone, which takes it back",
                    ))),
                }
            }
        }
    }

    /// The journal, after the sync that `consistency` calls for.
    pub fn read(&self, consistency: Consistency) -> Result<Snapshot> {
        let fallback = match consistency {
            Consistency::Local => None,
            Consistency::Shared => Some(Fallback::Always),
            Consistency::Exclusive(fallback) => Some(fallback),
        };
        if let Some((link, fallback)) = self.link.as_ref().zip(fallback) {
            self.catch_up(link)
                .or_else(|failure| self.fall_back(failure, fallback))?;
        }
        Snapshot::fold(self, self.storage.open()?, false)
    }

    /// Runs `decide` on this clone's copy, and writes nothing.
    pub fn rehearse<T>(&self, decide: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut transaction = Transaction::on(
            self.read(Consistency::Local)?,
            Writer {
                signer: None,
                ..self.writer.clone()
            },
            self.is_shared(),
        );
        transaction.is_rehearsal = true;
        decide(&mut transaction)
    }

    /// Brings this clone and the remote of `link` into step, and creates its ref if there is none.
    pub fn sync_with(&self, link: &Link) -> Result<Traffic> {
        let synced = self.exchange(link, false, |exchange| {
            exchange.publish()?;
            while exchange.tip.is_none() {
                exchange.offer(exchange.commit(b"")?, b"")?;
            }
            exchange.tidy(true);
            Ok(exchange.traffic.clone())
        });
        synced.map_err(|failure| failure.error)
    }

    /// Decides on this clone's copy, and appends. Signed records join the journal as another clone's
    /// would, at the point that the signer saw.
    fn here<T>(
        &self,
        decide: impl FnOnce(&mut Transaction) -> Result<T>,
        offline: bool,
    ) -> Result<T> {
        let decided = self.decide(Appender::lock(&*self.storage)?, offline, decide)?;
        self.append(decided)
    }

    /// As [`Self::here`], but retries until nothing else was appended while the claim was being signed.
    fn claim_here<T>(
        &self,
        mut decide: impl FnMut(&mut Transaction) -> Result<T>,
        offline: bool,
    ) -> Result<T> {
        loop {
            let decided = self.decide(Appender::lock(&*self.storage)?, offline, &mut decide)?;
            if !decided.is_overtaken {
                return self.append(decided);
            }
        }
    }

    /// Runs `decide` under the journal's lock. Signing may wait for a person, so if there is a signing key the lock is
    /// released while `decide` runs.
    fn decide<'a, T>(
        &'a self,
        mut appender: Appender<'a>,
        offline: bool,
        decide: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<Decided<'a, T>> {
        self.add_expected(&mut appender)?;
        let mut transaction = self.open(&appender, offline)?;
        let len = appender.len;
        let held = if self.writer.signer.is_none() {
            Some(appender)
        } else {
            drop(appender);
            None
        };
        let outcome = decide(&mut transaction)?;
        let appender = held.map_or_else(|| Appender::lock(&*self.storage), Ok)?;
        if self.writer.signer.is_some() {
            transaction.snapshot.unfinished = self.open(&appender, offline)?.unfinished;
        }
        if transaction.rests_on_earlier {
            appender.sync()?;
        }
        Ok(Decided {
            is_overtaken: appender.len != len,
            outcome,
            transaction,
            appender,
        })
    }

    fn add_expected(&self, appender: &mut Appender<'_>) -> Result<()> {
        for line in self
            .expected
            .borrow()
            .split_inclusive(|byte| *byte == b'\n')
        {
            let snapshot = self.open(appender, false)?;
            if !snapshot.has_line(line)? {
                appender.append(line, snapshot.unfinished)?;
            }
        }
        self.expected.take();
        Ok(())
    }

    /// Records that nothing was done under the claims among `lines`, whose push may yet arrive. The
    /// record goes out with the next sync, and sorts after them.
    fn withdraw(&self, lines: &[u8]) -> Result<()> {
        let records = lines.split(|byte| *byte == b'\n').filter_map(line::decode);
        let claims: Vec<Record> = records.filter(|record| record.body.is_claim()).collect();
        let Some(last) = claims.iter().map(|claim| claim.seq).max() else {
            return Ok(());
        };
        let withdrawn = self.here(
            |transaction| {
                transaction.follow(last);
                transaction
                    .add(Body::Withdrawn(Withdrawal {
                        claims: claims.iter().map(|claim| claim.id).collect(),
                    }))
                    .map(drop)
            },
            true,
        );
        withdrawn.map_err(|error| {
            error.within("the claim may yet reach the remote, and could not be withdrawn")
        })
    }

    fn append<T>(&self, mut decided: Decided<'_, T>) -> Result<T> {
        decided
            .appender
            .append(&decided.transaction.staged, decided.transaction.unfinished)?;
        Ok(decided.outcome)
    }

    fn open(&self, appender: &Appender<'_>, offline: bool) -> Result<Transaction> {
        // The clock is read under the lock, so that racing commands decide in the order of their times.
        let file = Some((appender.file.clone(), appender.len));
        let snapshot = Snapshot::fold(self, file, true)?;
        Ok(Transaction::on(snapshot, self.writer.clone(), offline))
    }

    /// Records a fact, even if the sync fails. Pulling first lets the fact sort after the records that it follows. A
    /// command that has already pulled writes first, in case it is killed.
    fn share<T>(
        &self,
        link: &Link,
        mut decide: impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        // Signing must not use up the time limit of an exchange.
        let is_signing = self.writer.signer.is_some();
        if is_signing && !self.has_pulled.get() {
            self.read(Consistency::Shared)?;
        }
        let mut decided =
            (is_signing || self.has_pulled.get()).then(|| self.here(&mut decide, false));
        let shared = self.exchange(link, decided.is_some(), |exchange| {
            if decided.is_none() {
                decided = Some(self.here(&mut decide, false));
                exchange.lock_and_merge()?;
            }
            exchange.publish()?;
            exchange.tidy(false);
            Ok(())
        });
        shared.unwrap_or_else(|failure| self.doubt(&failure.error));
        decided.unwrap_or_else(|| self.here(decide, true))
    }

    /// Decides on the remote's newest state and offers the result, until the remote takes an offer
    /// or the decision adds nothing. The records come into this clone's journal only from the remote,
    /// so a loser leaves none. The inner result is the decision's own. `in_flight` is left with the
    /// lines of the offers that were not acted on, and that may yet arrive.
    fn claim<T>(
        &self,
        exchange: &mut Exchange<'_>,
        mut decide: impl FnMut(&mut Transaction) -> Result<T>,
        in_flight: &mut Vec<u8>,
    ) -> Result<Result<T>, SyncFailure> {
        let mut offers = Vec::new();
        loop {
            let mut appender = match Appender::lock(&*self.storage) {
                Ok(appender) => appender,
                Err(error) => return Ok(Err(error)),
            };
            exchange.merge(&mut appender)?;
            let decided = self
                .decide(appender, false, &mut decide)
                .map(|decided| (decided.outcome, decided.transaction.staged));
            let (outcome, staged) = match decided {
                Ok((outcome, staged)) if !staged.is_empty() => (outcome, staged),
                other => {
                    self.or_warn(exchange.publish());
                    exchange.tidy(false);
                    return Ok(other.map(|(outcome, _)| outcome));
                }
            };
            let commit = exchange.commit(&staged)?;
            let offered = exchange.offer(commit, &staged);
            offers.push((commit, staged, outcome));

            // An earlier offer, whose push seemed to fail, may have arrived late.
            if let Some(taken) = offers.iter().position(|(commit, ..)| exchange.has(*commit)) {
                let (_, lines, outcome) = offers.swap_remove(taken);
                match offered {
                    Ok(_) => exchange.tidy(false),
                    Err(failure) => {
                        self.expect(&lines);
                        self.or_warn(Err(failure));
                    }
                }
                in_flight.clear();
                return Ok(Ok(outcome));
            }
            *in_flight = offers
                .iter()
                .filter(|(commit, ..)| exchange.may_get(*commit))
                .flat_map(|(_, lines, _)| lines)
                .copied()
                .collect();
            offered?;
        }
    }

    /// Pulls, and pushes what is waiting. Only a failure to pull is an error.
    fn catch_up(&self, link: &Link) -> Result<(), SyncFailure> {
        self.exchange(link, false, |exchange| {
            self.or_warn(exchange.publish());
            exchange.tidy(false);
            Ok(())
        })
    }

    /// Runs one exchange, within the command's remaining sync timeout. The exchange begins with a pull, unless this
    /// command has pulled before and now `only_pushes`.
    fn exchange<T>(
        &self,
        link: &Link,
        only_pushes: bool,
        talk: impl FnOnce(&mut Exchange<'_>) -> Result<T, SyncFailure>,
    ) -> Result<T, SyncFailure> {
        let only_pushes = self.skips_pull.take() || only_pushes;
        let limit = link.timeout.saturating_sub(self.wasted.get());
        if let Some(failure) = self.last_failure.borrow().clone()
            && limit.is_zero()
        {
            return Err(failure);
        }
        let _shown = (self.busy)("syncing");
        let began = self.clock.elapsed();
        let earlier = self.last_failure.take();
        let result = Exchange::begin(self, link, limit, only_pushes && self.has_pulled.get())
            .and_then(|mut exchange| {
                let result = talk(&mut exchange);
                self.has_pulled.set(true);
                for warning in &exchange.traffic.warnings {
                    self.doubt(&Error::new(warning));
                }
                result
            });
        let result = result.map_err(|failure| self.note(link, failure));
        let failure = self
            .last_failure
            .borrow()
            .as_ref()
            .map(|failure| failure.error.message.clone());
        let worked_at = if failure.is_none() {
            Some(self.now())
        } else {
            self.last_sync().worked_at
        };
        Note::last_sync().write(&*self.storage, &LastSync { worked_at, failure });
        if self.last_failure.borrow().is_some() {
            self.wasted
                .set(self.wasted.get() + (self.clock.elapsed() - began));
        } else {
            self.last_failure.replace(earlier);
        }
        result
    }

    /// Adds the remote's name to a failure's error, and stores the result as the last failure.
    fn note(&self, link: &Link, failure: SyncFailure) -> SyncFailure {
        let error = failure
            .error
            .within(format!("cannot sync with {}", link.remote.name()));
        let failure = SyncFailure { error, ..failure };
        self.last_failure.replace(Some(failure.clone()));
        failure
    }

    /// Turns the failure of an exchange step into a warning, for steps that the transaction does not depend on.
    fn or_warn(&self, result: Result<(), SyncFailure>) {
        if let (Err(failure), Some(link)) = (result, &self.link) {
            self.doubt(&self.note(link, failure).error);
        }
    }

    /// Whether this clone may have lost anything that it held when it last synced.
    fn has_gone_back(&self) -> bool {
        self.link
            .as_ref()
            .is_some_and(|link| Cursor::load(&*self.storage, link).is_none())
    }

    /// Warns and returns `Ok` if the command may go on with this clone's copy.
    fn fall_back(
        &self,
        SyncFailure {
            error,
            forbids_offline,
        }: SyncFailure,
        fallback: Fallback,
    ) -> Result<()> {
        let warning = match fallback {
            Fallback::Stop => return Err(error),
            Fallback::ByHand if forbids_offline => return Err(error),
            Fallback::ByHand | Fallback::Verdict if !self.has_synced() => {
                return Err(error.within(
                    "this clone has never synced, so it cannot tell what other clones have done",
                ));
            }
            // A verdict is exempt: on a copy that may have lost records it still warns, and its notices must be sent.
            Fallback::ByHand if self.has_gone_back() => {
                return Err(error.within(
                    "this clone may have lost records since it last synced, so it cannot tell what has been done",
                ));
            }
            Fallback::Verdict => error.within("judging the local copy of the journal"),
            Fallback::ByHand | Fallback::Always => error,
        };
        self.doubt(&warning);
        Ok(())
    }
}
