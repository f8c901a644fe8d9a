//! The meaning of a config's guarding part, in a form that can be signed and compared.
//!
//! A key is left out while it has its default, so that a release which adds one breaks no seal.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::channel::ChannelTable;
use super::{Cadence, Channel, Config, Notifier, Queue, Secret, Service, Syncing};
use crate::model::{SealedChannel, SealedRules};
use crate::sys::digest;
use crate::time::{Schedule, Span};

impl Config {
    /// What a seal with this salt would record.
    pub fn sealed(&self, salt: &str) -> SealedRules {
        let digest = |value| salted(salt, value);
        let channel = |channel: &Channel| SealedChannel {
            settings: unusual(
                open_settings(channel),
                &open_settings(&Channel::unscheduled()),
            ),
            command: (!channel.command.is_empty()).then(|| digest(json!(channel.command))),
            checks: digest(checks(channel)),
        };
        let queue = |queue| {
            digest(json!(unusual(
                queue_guards(queue),
                &queue_guards(&Queue::default())
            )))
        };
        SealedRules {
            salt: salt.into(),
            channels: self
                .channels
                .iter()
                .map(|(name, it)| (name.clone(), channel(it)))
                .collect(),
            queues: self
                .queues
                .iter()
                .map(|(name, it)| (name.clone(), queue(it)))
                .collect(),
            notifiers: self
                .notifiers
                .iter()
                .map(|(name, it)| (name.clone(), digest(notifier(it))))
                .collect(),
            sync: self.sync.as_ref().map(|sync| sync.sealed(salt)),
        }
    }

    /// A config to judge by, where none that matches the seal is at hand: the seal's channels, and those
    /// of this config's queues and notifiers that are as they were sealed. It has no commands to deploy with.
    pub fn held_to(&self, rules: &SealedRules) -> Self {
        let (own, mut config) = (self.sealed(&rules.salt), self.clone());
        let read = |sealed: &SealedChannel| {
            serde_json::from_value::<ChannelTable>(json!(sealed.settings))
                .ok()?
                .settle()
                .ok()
        };
        config.channels = rules
            .channels
            .iter()
            .map(|(name, sealed)| (name.clone(), read(sealed).unwrap_or_else(Channel::daily)))
            .collect();
        config
            .queues
            .retain(|name, _| own.queues.get(name) == rules.queues.get(name));
        config
            .notifiers
            .retain(|name, _| own.notifiers.get(name) == rules.notifiers.get(name));
        config
    }
}

impl Syncing {
    /// What a seal with this salt would record.
    pub fn sealed(&self, salt: &str) -> String {
        salted(
            salt,
            json!([self.remote, self.reference, self.may_create, self.required]),
        )
    }
}

fn salted(salt: &str, value: Value) -> String {
    digest::sha256_hex(json!([salt, value]).to_string().as_bytes())
}

fn unusual(settings: Value, usual: &Value) -> BTreeMap<String, Value> {
    let members = serde_json::from_value::<BTreeMap<String, Value>>(settings).unwrap_or_default();
    members
        .into_iter()
        .filter(|(key, value)| usual[key] != *value)
        .collect()
}

fn span(span: Span) -> String {
    humantime::format_duration(span.into()).to_string()
}

fn patterns(all: &[WildMatch]) -> Vec<String> {
    sorted(all.iter().map(WildMatch::pattern))
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    Vec::from_iter(std::collections::BTreeSet::from_iter(items))
}

/// The keys that hold no secret, as the channel's table would have them.
fn open_settings(channel: &Channel) -> Value {
    let retry = &channel.retry;
    let mut settings = json!({
        "timezone": channel.zone.name(), "targets": sorted(&channel.targets), "failures": channel.failures,
        "timeout": span(channel.timeout), "warn_after": channel.warn_after.map(span), "success_codes": sorted(&channel.success_codes),
        "share_output": channel.share_output, "branches": patterns(&channel.branches), "require_clean": channel.require_clean,
        "maintenance": Vec::from_iter(channel.maintenance.iter().map(|it| json!({ "start": it.start.lines(), "duration": span(it.duration) }))),
        "retry": unusual(
            json!({
                "max_runs": retry.max_runs, "backoff": span(retry.backoff), "max_backoff": span(retry.max_backoff),
                "rerun_unknown": retry.rerun_unknown, "max_per_day": retry.max_per_day,
            }),
            &Value::Null,
        ),
    });
    match &channel.cadence {
        Some(Cadence::MaxAge(age)) => settings["max_age"] = span(*age).into(),
        Some(Cadence::Slots {
            schedule,
            grace,
            early,
        }) => {
            (settings["schedule"], settings["grace"], settings["early"]) = (
                json!(schedule.lines()),
                span(*grace).into(),
                span(*early).into(),
            );
            settings["skip_dates"] = if schedule.skipped().is_empty() {
                Value::Null
            } else {
                json!(schedule.skipped())
            };
        }
        None => {}
    }
    settings
}

fn checks(channel: &Channel) -> Value {
    let probes = channel.probes.iter().map(|it| {
        json!([
            it.url.as_str(),
            it.contains,
            it.status,
            it.headers.0,
            it.wait.map(span)
        ])
    });
    let deps = channel
        .deps
        .as_ref()
        .map(|deps| json!([deps.check, deps.restore, deps.dir, deps.files]));
    json!([Vec::from_iter(probes), channel.verify, deps])
}

fn queue_guards(queue: &Queue) -> Value {
    json!({
        "path": queue.path, "watch_rev": queue.watch_rev, "command": queue.command, "timeout": span(queue.timeout), "max_failures": queue.max_failures,
        "slots": queue.slots.as_ref().map(Schedule::lines), "timezone": queue.zone.name(), "slots_timezone": queue.slots_timezone.map(|zone| zone.name()),
        "per_slot": queue.per_slot.most(), "warn_lag": span(queue.warn_lag), "alert_lag": span(queue.alert_lag),
    })
}

fn notifier(notifier: &Notifier) -> Value {
    let service = match &notifier.service {
        Service::Command(words) => json!(["command", words]),
        Service::Webhook(_) => json!("webhook"),
        Service::Slack(_) => json!("slack"),
        Service::Discord(_) => json!("discord"),
        Service::Heartbeat(_) => json!("heartbeat"),
        Service::Ntfy { token_env, .. } => json!(["ntfy", token_env]),
        Service::Board {
            project, column, ..
        } => json!(["kittyclaw", project, column]),
    };
    let url = notifier.url().map(|secret| match secret {
        Secret::Url(url) => url.to_string(),
        Secret::Env(name) => format!("${name}"),
    });
    let Notifier {
        remind,
        timeout,
        subjects,
        min_level,
        headers,
        ..
    } = notifier;
    json!([
        service,
        url,
        remind.map(span),
        span(*timeout),
        patterns(subjects),
        min_level,
        headers.0
    ])
}
