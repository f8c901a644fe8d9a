//! What a seal covers: every setting, except those that this module names as exempt.
//!
//! Each table of the config is destructured without `..`, so a new setting does not compile until it is named here. A
//! setting is left out of the seal while it has its default value, so a release that adds a setting breaks no seal.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::config::{
    Cadence, Channel, Config, Deps, EventKind, Expiry, Fields, Notifier, OrderBy, OrderKey,
    ProbeSpec, Queue, RetryPolicy, Secret, SentList, Service, Syncing, Window,
};
use crate::model::{SealedChannel, SealedRules, Timetable};
use crate::sys::digest;
use crate::time::{Schedule, Span};

/// What a new seal on `config` records.
pub fn sealed_rules(config: &Config, salt: String) -> SealedRules {
    comparable(
        config,
        &SealedRules {
            salt,
            is_complete: true,
            ..SealedRules::default()
        },
    )
}

/// What a seal on `config` would record, using the salt and the `is_complete` flag of `model`.
pub(super) fn comparable(config: &Config, model: &SealedRules) -> SealedRules {
    // `name` and `root` are exempt: the name is only a label, and the root is where the file was found.
    let Config {
        sync,
        is_only_clone,
        channels,
        queues,
        notifiers,
        name: _,
        root: _,
    } = config;
    let digest = |value| salted(model, value);
    let usual_channel = Channel::unscheduled();
    let channel = |channel| {
        let (settings, command, checks) = of_channel(channel, model);
        SealedChannel {
            settings: non_default(settings, &of_channel(&usual_channel, model).0),
            command: command.map(digest),
            checks: digest(checks),
        }
    };
    let queue = |queue| {
        digest(json!(non_default(
            of_queue(queue, model),
            &of_queue(&Queue::default(), model)
        )))
    };
    let timeout = sync.as_ref().and_then(|sync| sync.timeout).map(span);
    let others = non_default(
        json!({ "sync_timeout": timeout, "only_clone": is_only_clone.then_some(true) }),
        &Value::Null,
    );
    SealedRules {
        salt: model.salt.clone(),
        is_complete: model.is_complete,
        channels: channels
            .iter()
            .map(|(name, it)| (name.clone(), channel(it)))
            .collect(),
        queues: queues
            .iter()
            .map(|(name, it)| (name.clone(), queue(it)))
            .collect(),
        notifiers: notifiers
            .iter()
            .map(|(name, it)| (name.clone(), digest(of_notifier(it))))
            .collect(),
        sync: sync.as_ref().map(|sync| of_route(sync, model)),
        others: (model.is_complete && !others.is_empty()).then(|| digest(json!(others))),
    }
}

/// A config for verdicts, for use when no available config matches the seal. It has the seal's channels, and those
/// queues and notifiers of `own` that are unchanged since they were sealed. It has no deploy commands.
pub(super) fn rebuild(own: &Config, seal: &SealedRules) -> Config {
    let (digests, mut config) = (comparable(own, seal), own.clone());
    let read = |sealed: &SealedChannel| {
        Channel::from_table(json!(sealed.settings)).unwrap_or_else(Channel::daily)
    };
    config.channels = seal
        .channels
        .iter()
        .map(|(name, sealed)| (name.clone(), read(sealed)))
        .collect();
    config
        .queues
        .retain(|name, _| digests.queues.get(name) == seal.queues.get(name));
    config
        .notifiers
        .retain(|name, _| digests.notifiers.get(name) == seal.notifiers.get(name));
    config
}

/// A channel's timetable: when it is due and for which targets, in the form that a seal records.
pub fn timetable(channel: &Channel) -> Timetable {
    let [own, usual] = [channel, &Channel::unscheduled()]
        .map(|channel| of_channel(channel, &SealedRules::default()).0);
    timetable_in(non_default(own, &usual))
}

/// Those of a channel's settings that make up its timetable. A list that is too long for a record is left out.
pub(super) fn timetable_in(mut settings: BTreeMap<String, Value>) -> Timetable {
    settings.retain(|_, value| value.to_string().len() < 8 << 10);
    settings.retain(|key, _| {
        [
            "schedule",
            "grace",
            "early",
            "skip_dates",
            "max_age",
            "timezone",
            "targets",
        ]
        .contains(&&**key)
    });
    settings
}

/// Warnings about the channels that a seal on `config` would not fully protect.
pub fn weak_points(config: &Config) -> Vec<String> {
    let of_channel = |(name, channel): (&_, &Channel)| {
        let budget = channel.retry.max_per_day.is_none().then(|| {
            format!("{name} has no `retry.max_per_day`, so deploys that succeed have no limit")
        });
        let command = channel.command.is_empty().then(|| format!("{name} has no `command`, so `run` is refused there, and anyone can write its successes"));
        command.or(budget)
    };
    config.channels.iter().filter_map(of_channel).collect()
}

/// The digest of the sync settings: where the journal is shared, and on what terms.
pub(super) fn of_route(sync: &Syncing, model: &SealedRules) -> String {
    // The timeout is sealed under `others` instead, since changing it does not move the journal.
    let Syncing {
        remote,
        reference,
        create,
        required,
        timeout: _,
    } = sync;
    let (create, required) = match model.is_complete {
        true => (sync.may_create(), sync.is_required()),
        // A partial seal records an unset `create` as true, and an unset `required` as false.
        false => (create.unwrap_or(true), required.unwrap_or(false)),
    };
    salted(model, json!([remote, reference, create, required]))
}

/// The three sealed parts of a channel: the settings that hold no secret, keyed as in the channel's table; its command;
/// and its checks.
fn of_channel(channel: &Channel, model: &SealedRules) -> (Value, Option<Value>, Value) {
    let Channel {
        cadence,
        zone,
        targets,
        failures,
        command,
        success_codes,
        probes,
        verify,
        keep_logs,
        share_output,
        warn_after,
        timeout,
        retry,
        deps,
        branches,
        require_clean,
        maintenance,
        kind,
        paths,
        requires,
        soak,
        max_behind,
        auto_rollback,
        was,
        watch_probes,
        resolve_after,
        // Past rules come from the journal, and are not a setting.
        past: _,
    } = channel;
    let RetryPolicy {
        max_runs,
        backoff,
        max_backoff,
        rerun_unknown,
        max_per_day,
    } = retry;
    let retry = json!({
        "max_runs": max_runs, "backoff": span(*backoff), "max_backoff": span(*max_backoff),
        "rerun_unknown": rerun_unknown, "max_per_day": max_per_day,
    });
    let window = |Window { start, duration }: &Window| json!({ "start": start.lines(), "duration": span(*duration) });
    let mut settings = json!({
        "timezone": zone.name(), "targets": sorted(targets), "failures": failures,
        "timeout": span(*timeout), "warn_after": warn_after.map(span), "success_codes": sorted(success_codes),
        "share_output": share_output, "branches": patterns(branches), "require_clean": require_clean,
        "maintenance": Vec::from_iter(maintenance.iter().map(window)), "retry": non_default(retry, &Value::Null),
        "keep_logs": model.is_complete.then_some(keep_logs),
        "kind": kind, "paths": sorted(paths), "requires": requires, "soak": soak.map(span),
        "max_behind": max_behind.map(span), "auto_rollback": auto_rollback,
        "was": sorted(was), "watch_probes": watch_probes, "resolve_after": resolve_after.map(span),
    });
    match cadence {
        Some(Cadence::MaxAge(age)) => settings["max_age"] = span(*age).into(),
        Some(Cadence::Slots {
            schedule,
            grace,
            early,
        }) => {
            settings["schedule"] = json!(schedule.lines());
            settings["grace"] = span(*grace).into();
            settings["early"] = span(*early).into();
            settings["skip_dates"] =
                json!(Some(schedule.skipped()).filter(|dates| !dates.is_empty()));
        }
        None => {}
    }
    let probe =
        |ProbeSpec {
             url,
             contains,
             status,
             headers,
             wait,
         }: &ProbeSpec| json!([url.as_str(), contains, status, headers.0, wait.map(span)]);
    let deps = deps.as_ref().map(
        |Deps {
             check,
             restore,
             dir,
             files,
         }| json!([check, restore, dir, files]),
    );
    let checks = json!([Vec::from_iter(probes.iter().map(probe)), verify, deps]);
    (
        settings,
        (!command.is_empty()).then(|| json!(command)),
        checks,
    )
}

fn of_queue(queue: &Queue, model: &SealedRules) -> Value {
    // `new_row` is exempt: it only fills in the rows that the planner adds, and anyone may write such rows by hand.
    let Queue {
        path,
        zone,
        slots,
        slots_timezone,
        per_slot,
        order,
        undated,
        expire_after,
        warn_expired,
        min_runway,
        warn_lag,
        alert_lag,
        timely_max_age,
        alternation,
        fields,
        posted,
        pending,
        sent,
        mark,
        move_to,
        date_order,
        targets,
        rows,
        max_length,
        count,
        placeholders,
        similarity,
        recent,
        delay,
        watch_rev,
        resolve_after,
        command,
        timeout,
        max_failures,
        new_row: _,
    } = queue;
    let mut settings = json!({
        "move_to": move_to, "date_order": date_order, "targets": targets, "path": path, "watch_rev": watch_rev, "resolve_after": resolve_after.map(span), "command": command, "timeout": span(*timeout), "max_failures": max_failures,
        "slots": slots.as_ref().map(Schedule::lines), "timezone": zone.name(), "slots_timezone": slots_timezone.map(|zone| zone.name()),
        "per_slot": per_slot.most(), "warn_lag": span(*warn_lag), "alert_lag": span(*alert_lag),
    });
    if !model.is_complete {
        return settings;
    }
    let order_key = |OrderKey { by, is_descending }: &OrderKey| match by {
        OrderBy::Label => json!(["label", is_descending]),
        OrderBy::File => json!(["file", is_descending]),
        OrderBy::Field(name) => json!([name, is_descending]),
    };
    let expiry = |expiry| match expiry {
        Expiry::After(time) => span(time),
        Expiry::Day => "day".into(),
    };
    let rest = [
        ("order", json!(Vec::from_iter(order.iter().map(order_key)))),
        ("undated", json!(undated)),
        ("expire_after", json!(expire_after.map(expiry))),
        ("warn_expired", json!(warn_expired.map(span))),
        ("min_runway", json!(min_runway.map(span))),
        ("timely_max_age", json!(span(*timely_max_age))),
        ("alternation", json!(alternation)),
        (
            "fields",
            json!(non_default(
                of_fields(fields),
                &of_fields(&Fields::default())
            )),
        ),
        ("posted", json!(posted)),
        ("pending", json!(pending)),
        (
            "sent",
            json!(
                sent.as_ref()
                    .map(|SentList { path, key }| json!([path, key]))
            ),
        ),
        ("mark", json!(mark)),
        ("rows", json!(rows)),
        ("max_length", json!(max_length)),
        ("count", json!(count)),
        ("placeholders", json!(sorted(placeholders))),
        ("similarity", json!(similarity)),
        ("recent", json!(span(*recent))),
        ("delay", json!(span(*delay))),
    ];
    for (key, value) in rest {
        settings[key] = value;
    }
    settings
}

fn of_fields(fields: &Fields) -> Value {
    let Fields {
        planned_for,
        text,
        id,
        repost,
        media,
        source_published,
        source_url,
        not_before,
        expires,
        thread,
    } = fields;
    json!({
        "planned_for": planned_for, "text": text, "id": id, "repost": repost, "media": media,
        "source_published": source_published, "source_url": source_url, "not_before": not_before,
        "expires": expires, "thread": thread,
    })
}

fn of_notifier(notifier: &Notifier) -> Value {
    let Notifier {
        service,
        remind,
        timeout,
        subjects,
        min_level,
        headers,
        events,
    } = notifier;
    let (service, url) = match service {
        Service::Command(words) => (json!(["command", words]), None),
        Service::Webhook(url) => (json!("webhook"), Some(url)),
        Service::Slack(url) => (json!("slack"), Some(url)),
        Service::Discord(url) => (json!("discord"), Some(url)),
        Service::Heartbeat(url) => (json!("heartbeat"), Some(url)),
        Service::Ntfy { url, token_env } => (json!(["ntfy", token_env]), Some(url)),
        Service::Board {
            url,
            project,
            column,
        } => (json!(["kittyclaw", project, column]), Some(url)),
    };
    let url = url.map(|secret| match secret {
        Secret::Url(url) => url.to_string(),
        Secret::Env(name) => format!("${name}"),
    });
    let mut settings = json!([
        service,
        url,
        remind.map(span),
        span(*timeout),
        patterns(subjects),
        min_level,
        headers.0
    ]);
    if let Some(list) = settings
        .as_array_mut()
        .filter(|_| events.contains(&EventKind::Deploy))
    {
        list.push(json!(events));
    }
    settings
}

fn salted(model: &SealedRules, value: Value) -> String {
    digest::sha256_hex(json!([model.salt, value]).to_string().as_bytes())
}

/// The members of `settings` that differ from those of `usual`.
fn non_default(settings: Value, usual: &Value) -> BTreeMap<String, Value> {
    let mut members: BTreeMap<String, Value> = serde_json::from_value(settings).unwrap_or_default();
    members.retain(|key, value| usual[key] != *value);
    members
}

fn span(span: Span) -> String {
    humantime::format_duration(span.into()).to_string()
}

fn patterns(all: &[WildMatch]) -> BTreeSet<String> {
    sorted(all.iter().map(WildMatch::pattern))
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    items.into_iter().collect()
}
