//! What a script or its author meets: one JSON document, hints that work, and errors in their own terms.

use serde_json::json;

use crate::deploy::releases::{SERVE, at, change, committed, version};
use crate::support::{DAILY, Repo, assert_has};

#[test]
fn json_from_run_and_rollback_is_one_document() {
    for keys in ["", "keep_logs = 0"] {
        let repo = committed(&format!(
            "[channel.site]\ncommand = ['printf', '{{\"own\":1}}']\n{keys}"
        ));
        for command in ["run", "run", "rollback"] {
            if command == "run" {
                change(&repo, "page");
            }
            let ran = repo.ok(&format!("--json {command}"));
            assert_eq!(ran.json()["status"], "success");
            assert!(ran.stderr.contains("{\"own\":1}"), "{ran:?}");
        }
    }
}

#[test]
fn a_refusal_that_ends_at_a_known_time_says_when() {
    for (keys, setup, refused, time) in [
        ("", "freeze --for 2h", "frozen", "2026-08-30T14:00:00.000Z"),
        (
            "",
            "run -- false",
            "backing_off",
            "2026-08-30T12:01:00.000Z",
        ),
        ("", "retry stop", "stopped", "2026-08-31T00:00:00.000Z"),
        (
            "retry.max_per_day = 1",
            "run -- false",
            "over_budget",
            "2026-08-31T12:00:00.000Z",
        ),
    ] {
        let repo = committed(&format!("{DAILY}{keys}"));
        repo.run(setup);
        assert_has(
            &repo.json("run --if-due -- true"),
            json!({ "refused": refused, "availableAt": time }),
        );
    }
}

#[test]
fn receipt_show_takes_the_id_of_a_step() {
    let repo = Repo::new();
    repo.ok("run --run ci-1 -- kittyclaw receipt write --target fr");
    let id = repo.records_of("step")[0]["id"].as_str().unwrap()[..8].to_owned();
    assert_has(
        &repo.json(&format!("receipt show {id}")),
        json!({ "kind": "step", "run": "ci-1" }),
    );
    repo.run(&format!("receipt void {id}"))
        .exits(3)
        .says("is a step");
}

/// The first command that a text gives, in backquotes or after a colon.
fn advised(text: &str) -> String {
    let start = ["`kittyclaw ", ": kittyclaw ", "`git "]
        .iter()
        .filter_map(|mark| text.find(mark))
        .min();
    let rest = text[start.unwrap_or_else(|| panic!("no advice in:\n{text}"))..]
        .trim_start_matches(['`', ':', ' ']);
    rest.split(['`', '\n'])
        .next()
        .unwrap()
        .replace("CURRENT", "41")
        .replace("NAME", "site")
}

#[test]
fn advice_works_as_it_is_printed() {
    let kill =
        "kittyclaw run --channel site -- sh -c 'exec >/dev/null 2>&1; kill -9 $PPID'; sleep 0.2";
    for (setup, command) in [
        (
            "kittyclaw receipt write --channel site --run r --subject t --version 41",
            "receipt audit r",
        ),
        (
            "kittyclaw receipt write --channel site --run r; kittyclaw receipt write --channel docs --run r",
            "receipt audit r --channel site",
        ),
        ("true", "receipt audit r"),
        (
            "kittyclaw receipt write --channel site --run r",
            "receipt void r",
        ),
        ("true", "receipt show nothing"),
        (kill, "run --channel site"),
        (
            "kittyclaw run --channel site -- false; KITTYCLAW_NOW=2026-08-30T13:02:00Z kittyclaw run --channel site -- false",
            "run --channel site",
        ),
        (
            "KITTYCLAW_NOW=2026-08-30T12:30:00Z kittyclaw run --channel site -- false",
            "status",
        ),
        (
            "kittyclaw rollback --channel site; git switch -q main",
            "run --channel site",
        ),
        (
            "kittyclaw rollback --channel site",
            "rollback --channel site",
        ),
        (
            "git switch -qc other HEAD~; echo >new; git add new; git commit -qm New",
            "run --channel site",
        ),
        ("echo junk >>.git/kittyclaw/journal.jsonl", "receipt list"),
        ("kittyclaw freeze --for 1d", "unfreeze site"),
    ] {
        let repo = committed(&format!(
            "[channel.docs]\nwatch = false\n[channel.site]\nretry.max_runs = 2\n{SERVE}"
        ));
        for text in ["old", "good", "bad"] {
            version(&repo, text);
            repo.ok("run --channel site");
        }
        let repo = at(&repo, "13:00").with("GIT_EDITOR", "true");
        repo.sh(setup);
        let advice = advised(&repo.run(command).all());
        let followed = repo.sh(&advice);
        // `journal verify` does its job by finding the damage.
        assert!(
            followed.code == 0 || advice.ends_with("verify") && followed.code == 2,
            "{command}: {advice}: {followed:?}"
        );
    }
}

#[test]
fn a_commit_that_the_remote_has_pruned_gets_no_advice_to_unshallow() {
    let hub = Repo::hub("sync = 'origin'\n[channel.site]\ncommand = ['true']");
    let author = hub.clone_to("author", "");
    change(&author, "pushed");
    author.git("push -q");
    change(&author, "lost");
    author.ok("run");
    for command in ["run", "live", "changes"] {
        hub.clone_to(command, "--depth 1")
            .run(command)
            .says("push it from the clone")
            .never_says("unshallow");
    }
}

#[test]
fn no_error_names_a_channel_that_nobody_has_typed() {
    let repo = committed("[channel.site]\n[channel.api]");
    for command in ["run -- true", "rollback", "retry reset", "retry stop"] {
        repo.run(command)
            .exits(3)
            .says("no --channel was given")
            .never_says("\"deploy\"");
    }
    repo.ok("receipt write").says("no --channel was given");
}

#[test]
fn a_script_without_a_first_line_is_told_to_get_one() {
    let repo = Repo::new();
    repo.sh("echo 'echo deployed' >deploy.sh && chmod +x deploy.sh")
        .exits(0);
    repo.run("run -- ./deploy.sh")
        .exits(126)
        .says("#!/bin/sh")
        .never_says("os error");
    repo.run("receipt import missing.log")
        .exits(3)
        .never_says("os error");
}

#[test]
fn a_value_of_the_wrong_type_is_explained_without_the_names_of_rusts_types() {
    let repo = Repo::new();
    let mut jargon = std::collections::BTreeSet::new();
    for row in repo.json("config").as_array().unwrap() {
        let table = row["table"].as_str().unwrap();
        let header = if table.starts_with('[') { table } else { "" };
        let key = row["key"].as_str().unwrap().split(',').next().unwrap();
        for setting in [
            format!("{key} = -1.5"),
            format!("{} = [[1]]", key.split('.').next().unwrap()),
        ] {
            repo.write("kittyclaw.toml", format!("{header}\n{setting}"));
            let said = repo.run("live").stderr;
            let words = [
                "struct",
                "enum",
                "variant",
                "sequence",
                "a map",
                "usize",
                "u8",
                "u32",
                "f64",
                "invalid type",
                "untagged",
                "wanted",
            ];
            if words
                .iter()
                .any(|word| said.lines().next().unwrap_or_default().contains(word))
            {
                jargon.insert(said);
            }
        }
    }
    assert_eq!(jargon, [].into());
}

#[test]
fn help_config_lists_the_keys() {
    Repo::nowhere()
        .ok("help config")
        .says("[channel.NAME]")
        .says("retry.max_runs [default: 5]")
        .never_says("](");
}

#[test]
fn a_thousand_lines_with_one_fault_are_one_warning() {
    let repo = Repo::new();
    repo.write(
        "old.jsonl",
        String::from_iter(
            (0..1000).map(|n| format!("{{\"ts\":\"day {n}\",\"status\":\"success\"}}\n")),
        ),
    );
    let ran = repo
        .run("receipt import old.jsonl")
        .says("old.jsonl:1 and 999 more lines");
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{ran:?}");
}

#[test]
fn an_import_whose_line_never_ends_is_refused() {
    Repo::new()
        .run("receipt import /dev/zero")
        .exits(3)
        .says("has no end");
}

#[test]
fn the_journals_commits_carry_the_users_identity_if_there_is_one() {
    let hub = Repo::hub("sync = 'origin'");
    let clone = hub.clone_to("clone", "");
    let committer = || hub.git("log -1 '--format=%cn <%ce>' refs/kittyclaw/journal");
    clone.ok("receipt write");
    assert_eq!(committer(), "test <test@example.com>");
    clone
        .with("GIT_CONFIG_GLOBAL", "/dev/null")
        .ok("receipt write");
    assert_eq!(committer(), "kittyclaw <kittyclaw@localhost>");
}

#[test]
fn a_ceiling_elsewhere_is_ignored_as_git_ignores_it() {
    Repo::new()
        .with("GIT_CEILING_DIRECTORIES", "/usr")
        .ok("receipt write");
}

/// The lines of the manual's page for agents that make a script go through `run`.
fn guard_lines() -> Vec<&'static str> {
    let page = include_str!("../../../docs/agents.md");
    page.lines()
        .filter(|line| line.starts_with("[ ") && line.contains("exec kittyclaw run"))
        .collect()
}

#[test]
fn the_manuals_first_line_sends_a_script_through_run_whoever_starts_it() {
    let [plain, by_argument] = guard_lines()[..] else {
        panic!("two lines")
    };
    for (line, argument, is_sealed) in [
        (plain, "", false),
        (plain, "", true),
        (by_argument, "site", false),
        (by_argument, "site", true),
    ] {
        let command = if argument.is_empty() {
            "['./deploy.sh']"
        } else {
            "['./deploy.sh', 'site']"
        };
        let repo = Repo::configured(&format!(
            "[channel.site]\ncommand = {command}\n[channel.docs]\ncommand = ['./deploy.sh', 'docs']"
        ));
        repo.script("deploy.sh", &format!("{line}\necho x >>../deploys"));
        repo.commit("Configure");
        if is_sealed {
            crate::workspace::seal::seal_with_new_key(&repo);
        }
        let by_hand = format!("./deploy.sh {argument}");
        repo.sh(&by_hand).exits(0).says("site: success");
        repo.ok("run --channel site");
        repo.ok("freeze --for 1h");
        repo.sh(&by_hand).exits(75);
        assert_ne!(repo.sh("./deploy.sh").code, 0);
        assert_eq!(repo.read("../deploys"), "x\nx\n", "{line}");
    }
}

#[test]
fn every_command_about_a_channel_takes_the_flag() {
    let repo = committed("[channel.site]\nmax_age = '1d'\n[channel.api]\nmax_age = '1d'");
    repo.run("watchdog check").exits(2);
    repo.ok("freeze --channel api --for 1h");
    for command in ["status", "incident list"] {
        repo.run(&format!("{command} --channel site"))
            .says("channel/site")
            .never_says("api");
        repo.run(&format!("{command} --channel nothing"))
            .exits(3)
            .says("the channels are: api, site");
    }
    assert_eq!(repo.json("unfreeze --channel api")["freezes"], json!([]));
    assert_eq!(
        repo.json("watchdog pause --channel site --for 1h")["subjects"],
        json!(["channel/site"])
    );
    repo.ok("status --channel site");
    repo.ok("watchdog resume --channel site");
    repo.run("status --channel site").exits(2);
}

#[test]
fn status_points_only_to_a_log_that_was_kept() {
    for (keys, is_kept) in [("", true), ("keep_logs = 0", false)] {
        let repo = committed(&format!("[channel.site]\n{keys}"));
        repo.run("run -- sh -c 'echo broken; false'").exits(1);
        assert_eq!(repo.run("status").all().contains("kittyclaw log"), is_kept);
    }
}

#[test]
fn the_readmes_line_records_a_failure() {
    let line = include_str!("../../../README.md")
        .split('`')
        .find(|it| it.starts_with("./deploy.sh; "))
        .unwrap();
    let repo = Repo::new();
    repo.script("deploy.sh", "exit 7");
    repo.sh(line).exits(0);
    assert_has(
        &repo.records()[0],
        json!({ "status": "failure", "exitCode": 7 }),
    );
}

#[test]
fn the_hint_after_a_rollback_leads_from_the_parked_worktree_to_a_deploy() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    for text in ["good", "bad"] {
        version(&repo, text);
        repo.ok("run");
    }
    repo.ok("rollback");
    let hint = repo.run("run").exits(75).stderr;
    for command in hint.split('`').skip(1).step_by(2).take(2) {
        repo.with("GIT_EDITOR", "true").sh(command).exits(0);
    }
    repo.ok("run");
}

#[test]
fn a_thousand_damaged_lines_in_a_row_are_named_once() {
    let repo = Repo::new();
    repo.ok("receipt write");
    repo.sh("yes junk | head -n 1000 >>.git/kittyclaw/journal.jsonl");
    assert_eq!(
        repo.run("journal verify")
            .exits(2)
            .says("and the next 999 lines")
            .stdout
            .lines()
            .count(),
        2
    );
}

#[test]
fn a_run_on_a_ci_runner_without_sync_says_that_its_receipt_will_be_lost() {
    Repo::new()
        .with("CI", "true")
        .ok("run -- true")
        .says("will be lost");
}

#[test]
fn the_advice_to_redeploy_says_when_a_run_would_be_admitted() {
    let repo = Repo::new();
    repo.ok("run -- true");
    repo.run("run -- false").exits(1);
    repo.run("status").says("Redeploy in 1m.");
}

#[test]
fn the_manuals_traps_record_a_killed_script_as_a_failure_wherever_it_has_gone() {
    let page = include_str!("../../../docs/deploys.md");
    let traps = page.split("```sh\n").find(|it| it.contains("trap"));
    let traps = traps.unwrap().split("```").next().unwrap();
    for (rest, status) in [
        ("true", "success"),
        ("false; true", "failure"),
        ("kill $$; true", "failure"),
    ] {
        let repo = Repo::new();
        repo.script("deploy.sh", &format!("{traps}cd /; {rest}"));
        repo.sh("if command -v bash; then bash deploy.sh; else ./deploy.sh; fi");
        assert_eq!(repo.json("receipt list")[0]["status"], status, "{rest}");
    }
}

#[test]
fn a_mistyped_channel_gets_no_confident_answer() {
    let repo = Repo::configured("[channel.site]");
    repo.ok("receipt write --run r1");
    for command in ["retry status", "receipt audit r1"] {
        repo.run(&format!("{command} --channel stie"))
            .exits(3)
            .says("there is no channel \"stie\"");
    }
}

#[test]
fn a_mistake_in_an_inline_table_names_its_key_and_no_value() {
    let repo = Repo::configured("[channel.site]\nretry = { max_runs = 777, backoff = 60 }");
    repo.run("live")
        .exits(3)
        .says("expected a duration")
        .says("backoff = …")
        .never_says("777");
}

#[test]
fn the_crontab_line_names_the_config_that_was_given() {
    let repo = Repo::new();
    let config = repo.dir.join("other.toml");
    repo.ok("--config other.toml init --no-queue")
        .says(&format!("--config {} watchdog check", config.display()));
}
