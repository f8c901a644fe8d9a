//! The manual's table "May it start?", row by row.

use serde_json::json;

use super::*;
use crate::deploy::rules::releases::Answer;
use crate::ledger::state::State;
use crate::workspace::rules::examples::{SITE, at, channel, journal, receipt};

/// A history in which every deploy would go backward.
struct Backward;

impl CommitGraph for Backward {
    fn same(&self, _: &str, _: &str) -> Answer<bool> {
        Ok(false)
    }
    fn has(&self, _: &str, _: &str) -> Answer<bool> {
        Ok(false)
    }
    fn lacking(&self, _: &str, tip: &str) -> Answer<Vec<String>> {
        Ok(vec![tip.into()])
    }
    fn lacking_even_moved(&self, commit: &str, tip: &str) -> Answer<Vec<String>> {
        self.lacking(commit, tip)
    }
    fn is_ancestor(&self, _: &str, _: &str) -> Answer<bool> {
        Ok(true)
    }
    fn parents(&self, _: &str) -> Answer<Vec<String>> {
        Ok(Vec::new())
    }
    fn named_since(&self, _: &str, _: &str) -> Answer<Vec<String>> {
        Ok(Vec::new())
    }
    fn is_undone_in(&self, _: &str, _: &[String], _: &str, _: &str) -> Answer<bool> {
        Ok(false)
    }
    fn rewrites_of(&self, _: &str) -> Vec<String> {
        Vec::new()
    }
    fn differing(&self, _: &str, _: &str, _: &[String]) -> Answer<Vec<String>> {
        Ok(Vec::new())
    }
    fn describe(&self, commit: &str) -> String {
        commit.into()
    }
}

/// A worktree of which the keywords in a row of the table hold.
struct Described<'a>(&'a dyn Fn(&'static str) -> bool);

impl Checkout for Described<'_> {
    fn off_branch(&self) -> Option<String> {
        self.0("branch").then(String::new)
    }
    fn edits(&self, _: bool) -> Vec<String> {
        Vec::from_iter(self.0("changes").then(String::new))
    }
    fn edits_digest(&self) -> Option<String> {
        None
    }
    fn in_the_way(&self) -> Vec<String> {
        Vec::from_iter(self.0("obstacle").then(String::new))
    }
    fn is_busy(&self) -> bool {
        self.0("busy")
    }
    fn held_by_another(&self) -> Option<Error> {
        None
    }
    fn left_branch(&self) -> Option<LeftBranch> {
        None
    }
}

/// The admission decision for an attempt at noon. `facts` are keywords for conditions outside the journal.
fn decide(config: &str, events: &str, facts: &str) -> String {
    let has = |fact| facts.split(' ').any(|word| word == fact);
    let now = at("12:00");
    let mut records = journal(events);
    for record in &mut records {
        if let crate::model::Body::Receipt(receipt) = &mut record.body {
            receipt.origin.commit = has("ancestor").then(|| "b".repeat(40));
        }
    }
    let state = State::of(&records, now);
    let overrides = Vec::from_iter(has("override").then_some("dirty"));

    let earlier = records
        .iter()
        .filter_map(|record| Some((record.receipt()?, true)));
    let candidate = Candidate {
        receipt: &receipt(
            "started",
            json!({ "commit": "a".repeat(40), "override": overrides }),
        ),
        targets: &[],
        if_due: has("if-due"),
        if_changed: false,
        earlier: has("same-run").then(|| earlier.collect()),
        armed_by: None,
        is_offline: false,
        is_forgetful: false,
        here: &LocalRuns {
            is_locked: has("alive"),
            ..LocalRuns::default()
        },
        lost: has("damage").then_some(LostRecords::OnRemote(1)),
        breach: has("breach").then(String::new),
        freeze: None,
        checkout: &Described(&has),
        planned_at: None,
        graph: &Backward,
        upstream: None,
    };
    match admit(
        &channel(&format!("schedule = '@daily'\n{config}")),
        state.channel(&SITE.into()),
        &candidate,
        now,
    ) {
        Admission::Start(_) => "start".into(),
        Admission::NothingToDo(_) => "nothing to do".into(),
        Admission::Refused(error, _) => error.refusal.unwrap().to_string(),
    }
}

#[test]
fn the_first_row_that_applies_decides() {
    #[rustfmt::skip]
    let table = [
        // Config                     Journal                               Facts               Result
        ("",                          "",                                   "",                 "start"),
        ("",                          "",                                   "breach alive",     "unsealed"),
        ("",                          "01:00 success",                      "alive if-due",     "running"),
        ("",                          "01:00 success",                      "same-run",         "nothing to do"),
        ("",                          "01:00 success",                      "if-due branch",    "nothing to do"),
        ("branches = ['main']",       "",                                   "branch changes",   "wrong_branch"),
        ("",                          "",                                   "busy obstacle",    "running"),
        ("",                          "",                                   "obstacle override", "dirty"),
        ("require_clean = true",      "",                                   "changes damage",   "dirty"),
        ("require_clean = true",      "",                                   "changes override", "start"),
        ("",                          "01:00 run",                          "damage",           "damaged"),
        ("",                          "01:00 run",                          "",                 "outcome_unknown"),
        ("retry.rerun_unknown = true", "01:00 run",                         "",                 "start"),
        ("",                          "01:00 success",                      "ancestor",         "outdated"),
        ("",                          "13:00 success",                      "if-due",           "clock_skew"),
        ("retry.max_runs = 2",        "01:00 run failure, 11:59 run failure", "",               "blocked"),
        ("retry.max_runs = 1",        "01:00 run failure, 02:00 success",   "",                 "start"),
        ("retry.max_per_day = 1",     "01:00 run success",                  "",                 "over_budget"),
        ("",                          "11:59:30 run failure",               "",                 "backing_off"),
        ("",                          "11:59 run failure",                  "",                 "start"),
        ("",                          "01:00 run cancelled",                "if-due",           "stopped"),
    ];
    for (config, events, facts, result) in table {
        assert_eq!(
            decide(config, events, facts),
            result,
            "{config} | {events} | {facts}"
        );
    }
}
