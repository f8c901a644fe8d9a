//! What a seal covers: every setting, except those that this module names as exempt.
//!
//! A table of the config is sealed as it serializes, so a new setting is covered without being named here. A setting
//! is left out of the seal while it has its default value, so a release that adds a setting breaks no seal.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::{
    Cadence, Channel, Config, EventKind, Notifier, Queue, Secret, Service, Syncing,
};
use crate::model::{SealedChannel, SealedRules, Timetable};
use crate::sys::digest;

/// The keys of a queue that no seal covers. `new_row` only fills in the rows that the planner adds, and anyone may
/// write such rows by hand.
const EXEMPT_IN_QUEUE: &[&str] = &["new_row"];
/// The keys of a channel that a partial seal does not cover.
const PARTIAL_EXEMPT_IN_CHANNEL: &[&str] = &["keep_logs"];
/// The keys of a queue that a partial seal does not cover.
const PARTIAL_EXEMPT_IN_QUEUE: &[&str] = &[
    "order",
    "undated",
    "expire_after",
    "warn_expired",
    "min_runway",
    "timely_max_age",
    "alternation",
    "fields",
    "posted",
    "pending",
    "sent",
    "mark",
    "rows",
    "max_length",
    "count",
    "placeholders",
    "similarity",
    "recent",
    "delay",
];
/// The keys of a channel that may hold a secret, and so are sealed only as digests. The journal has the others in clear.
const SECRET_IN_CHANNEL: &[&str] = &["command", "probes", "verify", "deps", "observe"];

/// A table's settings, by key.
type Settings = BTreeMap<String, Value>;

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
    let mut others = Settings::new();
    if let Some(timeout) = sync.as_ref().and_then(|sync| sync.timeout) {
        others.insert("sync_timeout".into(), json!(timeout));
    }
    if *is_only_clone {
        others.insert("only_clone".into(), json!(true));
    }
    SealedRules {
        salt: model.salt.clone(),
        is_complete: model.is_complete,
        channels: channels
            .iter()
            .map(|(name, it)| (name.clone(), of_channel(it, model)))
            .collect(),
        queues: queues
            .iter()
            .map(|(name, it)| (name.clone(), of_queue(it, model)))
            .collect(),
        notifiers: notifiers
            .iter()
            .map(|(name, it)| (name.clone(), of_notifier(it, model)))
            .collect(),
        sync: sync.as_ref().map(|sync| of_route(sync, model)),
        others: (model.is_complete && !others.is_empty()).then(|| salted(model, json!(others))),
    }
}

/// A config for verdicts, for use when no available config matches the seal. It has the seal's channels, and those
/// queues and notifiers of `own` that are unchanged since they were sealed. It has no deploy commands.
pub(super) fn rebuild(own: &Config, seal: &SealedRules) -> Config {
    let digests = comparable(own, seal);
    let mut config = own.clone();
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
    timetable_in(clear_settings(channel))
}

/// Those of a channel's settings that make up its timetable. A list that is too long for a record is left out.
pub(super) fn timetable_in(mut settings: Settings) -> Timetable {
    settings.retain(|_, value| value.to_string().len() < 8 << 10);
    // Without a schedule, skipped dates move no slot.
    if !settings.contains_key("schedule") {
        settings.remove("skip_dates");
    }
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
    let (create, required) = if model.is_complete {
        (sync.may_create(), sync.is_required())
    } else {
        // A partial seal records an unset `create` as true, and an unset `required` as false.
        (create.unwrap_or(true), required.unwrap_or(false))
    };
    salted(model, json!([remote, reference, create, required]))
}

fn of_channel(channel: &Channel, model: &SealedRules) -> SealedChannel {
    let mut settings = clear_settings(channel);
    if !model.is_complete {
        remove(&mut settings, PARTIAL_EXEMPT_IN_CHANNEL);
    }
    let probes = Vec::from_iter(channel.probes.iter().map(|probe| {
        listed(
            settings_of(probe),
            &["url", "contains", "status", "headers_env", "wait"],
        )
    }));
    let deps = channel
        .deps
        .as_ref()
        .map(|deps| listed(settings_of(deps), &["check", "restore", "dir", "files"]));
    let mut checks = vec![json!(probes), json!(channel.verify), json!(deps)];
    let mut other_secrets = changed(channel, &Channel::unscheduled());
    other_secrets.retain(|key, _| SECRET_IN_CHANNEL.contains(&key.as_str()));
    remove(&mut other_secrets, &["command", "probes", "verify", "deps"]);
    if !other_secrets.is_empty() {
        checks.push(json!(other_secrets));
    }
    SealedChannel {
        settings,
        command: (!channel.command.is_empty()).then(|| salted(model, json!(channel.command))),
        checks: salted(model, json!(checks)),
    }
}

/// The settings of a channel that hold no secret, in a form that [`Channel::from_table`] reads back.
fn clear_settings(channel: &Channel) -> Settings {
    let usual = Channel::unscheduled();
    let mut settings = changed(channel, &usual);
    remove(&mut settings, SECRET_IN_CHANNEL);
    if let Some(retry) = settings.get_mut("retry") {
        // Stored seals have these four keys of a changed `retry`, whatever their values.
        let mut kept = changed(&channel.retry, &usual.retry);
        for key in ["max_runs", "backoff", "max_backoff", "rerun_unknown"] {
            kept.insert(key.into(), retry[key].take());
        }
        *retry = json!(kept);
    }
    if channel.schedule.is_none() && !channel.skip_dates.is_empty() {
        settings.insert("skip_dates".into(), json!(channel.skip_dates));
    }
    match &channel.cadence {
        Some(Cadence::MaxAge(age)) => {
            settings.insert("max_age".into(), json!(age));
        }
        Some(Cadence::Slots {
            schedule,
            grace,
            early,
        }) => {
            settings.insert("schedule".into(), json!(schedule));
            settings.insert("grace".into(), json!(grace));
            settings.insert("early".into(), json!(early));
            if !schedule.skipped().is_empty() {
                settings.insert("skip_dates".into(), json!(schedule.skipped()));
            }
        }
        None => {}
    }
    settings
}

fn of_queue(queue: &Queue, model: &SealedRules) -> String {
    let usual = Queue::default();
    let mut settings = changed(queue, &usual);
    if let Some(fields) = settings.get_mut("fields") {
        *fields = json!(changed(&queue.fields, &usual.fields));
    }
    if let Some(sent) = &queue.sent {
        settings.insert("sent".into(), listed(settings_of(sent), &["path", "key"]));
    }
    remove(&mut settings, EXEMPT_IN_QUEUE);
    if !model.is_complete {
        remove(&mut settings, PARTIAL_EXEMPT_IN_QUEUE);
    }
    salted(model, json!(settings))
}

fn of_notifier(notifier: &Notifier, model: &SealedRules) -> String {
    let service = match &notifier.service {
        Service::Command(words) => json!(["command", words]),
        Service::Webhook(_) => json!("webhook"),
        Service::Slack(_) => json!("slack"),
        Service::Discord(_) => json!("discord"),
        Service::Heartbeat(_) => json!("heartbeat"),
        Service::Ntfy { token_env, url: _ } => json!(["ntfy", token_env]),
        Service::Board {
            project,
            column,
            token_env: None,
            url: _,
        } => json!(["kittyclaw", project, column]),
        Service::Board {
            project,
            column,
            token_env: Some(token_env),
            url: _,
        } => json!(["kittyclaw", project, column, token_env]),
        Service::PagerDuty { token_env, url: _ } => json!(["pagerduty", token_env]),
        Service::GitHub {
            project,
            token_env,
            url: _,
        } => json!(["github", project, token_env]),
    };
    let url = notifier.url().map(|secret| match secret {
        Secret::Url(url) => url.to_string(),
        Secret::Env(name) => format!("${name}"),
    });
    // Stored seals have these settings as a list, whatever their values. Any other setting follows once it is changed.
    let mut all = settings_of(notifier);
    let mut others = changed(notifier, &Notifier::blank());
    let mut list = vec![service, json!(url)];
    for key in ["remind", "timeout", "subjects", "min_level", "headers_env"] {
        list.extend(all.remove(key));
        others.remove(key);
    }
    // Without `deploy`, the events follow from the service.
    others.remove("events");
    if notifier.events.contains(&EventKind::Deploy) {
        list.push(json!(notifier.events));
    }
    if !others.is_empty() {
        list.push(json!(others));
    }
    salted(model, json!(list))
}

fn salted(model: &SealedRules, value: Value) -> String {
    digest::sha256_hex(json!([model.salt, value]).to_string().as_bytes())
}

fn settings_of(table: &impl Serialize) -> Settings {
    serde_json::from_value(json!(table)).expect("a table serializes as an object")
}

/// The settings in which `table` differs from `usual`.
fn changed<T: Serialize>(table: &T, usual: &T) -> Settings {
    let usual = settings_of(usual);
    let mut settings = settings_of(table);
    settings.retain(|key, value| usual.get(key) != Some(value));
    settings
}

fn remove(settings: &mut Settings, keys: &[&str]) {
    settings.retain(|key, _| !keys.contains(&key.as_str()));
}

/// A nested table as stored seals have it, which is a list of the values of `keys`. Any other settings follow as one
/// object, unless they are absent, false or empty.
fn listed(mut settings: Settings, keys: &[&str]) -> Value {
    let mut list = Vec::from_iter(keys.iter().filter_map(|key| settings.remove(*key)));
    let unset = [Value::Null, json!(false), json!(""), json!([]), json!({})];
    settings.retain(|_, value| !unset.contains(value));
    if !settings.is_empty() {
        list.push(json!(settings));
    }
    json!(list)
}
