//! Each network by itself: falling behind, catching up, and failing.

use serde_json::{Value, json};

use crate::queue::keeping::kept;
use crate::queue::pushing::{day, stock};
use crate::support::queue::{lines, text};
use crate::support::{Repo, assert_has, column};
use crate::watchdog::paging::PAGER;

/// Exits with the code in `../exit-TARGET` if that exists, and otherwise notes the row's id under its target.
const POSTER: &str = r#"command = ['sh', '-c', '''
    test -e "../exit-$KITTYCLAW_TARGET" && exit $(cat "../exit-$KITTYCLAW_TARGET")
    cut -d'"' -f4 >> "../posted-$KITTYCLAW_TARGET"''']"#;

fn two_networks(rows: usize) -> Repo {
    // The network that falls behind comes first, so it is sent to before it is known to be behind.
    let settings =
        format!("slots = '09:00'\nmax_failures = 2\ntargets = ['toot', 'sky']\n{POSTER}");
    kept("q.jsonl", &settings, &[("q.jsonl", &stock(rows))])
}

fn answer(repo: &Repo, target: &str, code: u8) {
    if code == 0 {
        repo.sh(&format!("rm ../exit-{target}")).exits(0);
    } else {
        repo.write(&format!("../exit-{target}"), code.to_string());
    }
}

fn send_on(repo: &Repo, days: impl IntoIterator<Item = usize>) {
    for number in days {
        day(repo, number, "09:01").run("queue send");
    }
}

fn posted(repo: &Repo, target: &str) -> String {
    repo.read(&format!("../posted-{target}"))
        .trim_end()
        .replace('\n', " ")
}

/// At noon on the third day, on all of which `toot` has been down. It is up again.
fn after_an_outage(rows: usize) -> Repo {
    let repo = two_networks(rows);
    answer(&repo, "toot", 75);
    send_on(&repo, 1..=3);
    answer(&repo, "toot", 0);
    day(&repo, 3, "12:00")
}

#[test]
fn every_view_says_which_network_is_behind() {
    let repo = after_an_outage(5);
    for view in ["queue lag", "queue project", "status", "watchdog check"] {
        repo.run(view)
            .says("toot is 3 rows behind")
            .never_says("sky is")
            .never_says("realign");
    }
    let networks = json!([{ "name": "toot", "behind": 3, "lagHours": 51.0 }, { "name": "sky", "behind": 0, "lagHours": 0.0 }]);
    assert_eq!(repo.json("queue lag")["networks"], networks);
    assert_eq!(repo.json("status")["queues"][0]["networks"], networks);
}

#[test]
fn the_projection_says_which_network_has_a_row_and_when_the_other_gets_it() {
    let repo = after_an_outage(4);
    let rows = repo.json("queue project");
    assert_eq!(
        column(&rows, "sentTo"),
        json!([["sky"], ["sky"], ["sky"], []])
    );
    let times = [4, 4, 5, 4].map(|day| format!("2026-09-0{day}T09:00:00Z"));
    assert_eq!(column(&rows, "projectedPostAt"), json!(times));
    repo.ok("queue project").says("sent to sky");
}

#[test]
fn a_network_that_is_behind_sends_one_more_row_at_each_slot_until_it_is_level() {
    let repo = after_an_outage(9);
    for (number, count) in [(4, 2), (5, 4), (6, 6), (7, 7)] {
        send_on(&repo, [number, number]);
        assert_eq!(posted(&repo, "toot").split(' ').count(), count);
        assert_eq!(posted(&repo, "sky").split(' ').count(), number);
    }
    assert_eq!(posted(&repo, "toot"), posted(&repo, "sky"));
    day(&repo, 7, "12:00").ok("watchdog check");
}

#[test]
fn realign_leaves_the_labels_of_half_sent_rows_and_gives_the_others_the_coming_slots() {
    let repo = after_an_outage(5);
    repo.write(
        "q.jsonl",
        stock(5).replace("09-04", "09-14").replace("09-05", "09-15"),
    );
    repo.ok("queue realign").says("kept the labels of 3 rows");
    assert_eq!(repo.read("q.jsonl"), stock(5));
}

#[test]
fn a_restock_during_an_outage_leaves_the_healthy_network_no_gap() {
    let repo = after_an_outage(3);
    let added = repo.json("queue add --text 'Owls nap'");
    assert_eq!(added[0]["plannedFor"], "2026-09-04T09:00:00Z");
}

#[test]
fn swap_refuses_a_row_that_one_network_has() {
    let repo = after_an_outage(4);
    let swap = |row| {
        repo.run(&format!(
            "queue swap {row} --text News --source-published 2026-09-03"
        ))
    };
    swap("@1")
        .exits(2)
        .says("partly_sent")
        .says("has gone to sky");
    swap("p4").exits(0);
}

#[test]
fn a_wrong_password_alerts_and_sets_only_the_first_row_aside() {
    let repo = two_networks(9);
    answer(&repo, "toot", 1);
    send_on(&repo, 1..=5);
    day(&repo, 6, "09:01")
        .run("queue send")
        .exits(2)
        .says("the network's");
    let now = day(&repo, 6, "12:00");
    now.run("watchdog check")
        .exits(2)
        .says("sending to toot fails for one row after another");
    assert_has(&now.json("queue lag"), json!({ "setAside": 1 }));

    answer(&repo, "toot", 0);
    now.run("queue lag")
        .says("kittyclaw queue release --all --target toot");
    now.ok("queue release --all --target toot")
        .says("p1 will be offered to toot again");
    send_on(&repo, [7]);
    assert_eq!(posted(&repo, "toot"), "p1 p2");
    day(&repo, 7, "12:00")
        .run("watchdog check")
        .never_says("failing");
}

#[test]
fn a_wrong_password_is_told_although_an_alert_about_a_failing_row_is_open() {
    let pager = "[notify.pager]\ntype = 'command'\ncommand = ['sh', '-c', 'echo \"$KITTYCLAW_TITLE\" >> ../told']";
    let settings = format!("slots = '09:00'\nmax_failures = 1\n{POSTER}\n{pager}");
    let repo = kept("q.jsonl", &settings, &[("q.jsonl", &stock(9))]);
    answer(&repo, "", 1);
    send_on(&repo, [1]);
    answer(&repo, "", 0);
    send_on(&repo, 2..=4);
    day(&repo, 4, "12:00")
        .run("watchdog check")
        .exits(2)
        .says("set aside");
    let before = repo.read("../told");

    answer(&repo, "", 1);
    send_on(&repo, 5..=6);
    day(&repo, 6, "12:00").run("watchdog check").exits(2);
    assert!(repo.read("../told")[before.len()..].contains("network_failing"));
}

#[test]
fn a_network_that_leaves_one_row_after_another_in_doubt_alerts_until_it_takes_a_post() {
    let settings =
        format!("slots = '09:00'\nalert_lag = '30d'\ntargets = ['toot', 'sky']\n{POSTER}");
    let repo = kept("q.jsonl", &settings, &[("q.jsonl", &stock(9))]);
    answer(&repo, "toot", 74);
    send_on(&repo, 1..=2);
    day(&repo, 2, "12:00").run("watchdog check").exits(1);
    send_on(&repo, [3]);
    day(&repo, 3, "12:00")
        .run("watchdog check")
        .exits(2)
        .says("sending to toot gets no clear answer");
    day(&repo, 3, "12:00")
        .run("queue lag")
        .says("queue done p1 --target toot");

    answer(&repo, "toot", 0);
    send_on(&repo, [4]);
    day(&repo, 4, "12:00").run("watchdog check").exits(1);
}

/// One network, on which p1 and p3 have been set aside with a post between them.
fn two_rows_aside(rows: &str) -> Repo {
    let repo = kept(
        "q.jsonl",
        &format!("slots = '09:00'\nmax_failures = 1\n{POSTER}"),
        &[("q.jsonl", rows)],
    );
    for first in [1, 3] {
        answer(&repo, "", 1);
        send_on(&repo, [first]);
        answer(&repo, "", 0);
        send_on(&repo, [first + 1]);
    }
    day(&repo, 4, "12:00")
}

#[test]
fn status_counts_the_rows_that_are_set_aside() {
    let repo = two_rows_aside(&stock(5));
    repo.run("status")
        .says("2 rows are set aside after 1 failure each: p1, p3");
    assert_eq!(repo.json("status")["queues"][0]["setAside"], 2);
}

#[test]
fn release_all_leaves_a_row_that_may_have_been_posted() {
    let repo = two_rows_aside(&stock(5));
    answer(&repo, "", 74);
    send_on(&repo, [5]);
    let ran = day(&repo, 5, "12:00")
        .ok("queue release --all --json")
        .says("kittyclaw queue done p5");
    assert_eq!(column(&ran.json()["released"], "id"), json!(["p1", "p3"]));
    assert_eq!(column(&ran.json()["unknown"], "id"), json!(["p5"]));
    assert_eq!(
        column(&repo.json("queue project"), "skip"),
        json!([null, null, "send_unknown"])
    );
}

#[test]
fn rows_that_are_set_aside_do_not_block_a_restock_or_its_commit() {
    let repo = two_rows_aside(&stock(4));
    repo.write(
        "kittyclaw.toml",
        repo.read("kittyclaw.toml")
            .replace("alternation = false", ""),
    );
    repo.commit("Alternate");
    repo.ok("hook install");
    let again: Value = json!({ "text": text(1) + "!" });
    repo.write(
        "../week",
        lines(&[again, json!({ "text": "Owls nap", "image": "a.png" })]),
    );
    repo.ok("queue add --from ../week");
    repo.git("commit -qam Restock");
}

#[test]
fn a_hint_names_its_queue_where_there_are_several() {
    let settings = format!("max_failures = 1\n{POSTER}\n[queue.other]\npath = 'other.jsonl'");
    let repo = day(
        &kept("q.jsonl", &settings, &[("q.jsonl", &stock(1))]),
        1,
        "09:01",
    );
    answer(&repo, "", 1);
    let failed = repo.run("queue send --queue posts").exits(2);
    repo.sh(failed.stderr.split('`').nth(1).unwrap())
        .exits(0)
        .says("p1 will be offered again");
}

#[test]
fn news_that_goes_stale_on_one_network_does_not_block_a_realign() {
    let repo = two_networks(3);
    day(&repo, 1, "08:00").ok("queue swap p1 --text News --source-published 2026-08-30");
    answer(&repo, "toot", 75);
    send_on(&repo, [1]);
    let repo = day(&repo, 1, "12:00");
    repo.ok("queue realign");
    repo.run("queue lag")
        .exits(2)
        .says("kittyclaw queue drop p1");
}

/// Checks at noon on each of `days`, after a run of the job if it `runs`. Returns the texts of the new notices.
fn watch(repo: &Repo, days: std::ops::RangeInclusive<usize>, runs: bool) -> String {
    let before = repo.read("../texts").len();
    for number in days {
        if runs {
            send_on(repo, [number]);
        }
        day(repo, number, "12:00").run("watchdog check");
    }
    repo.read("../texts")[before..].into()
}

fn watched(settings: &str, rows: &str) -> Repo {
    let settings = format!("slots = '09:00'\nmax_failures = 1\n{settings}\n{POSTER}\n{PAGER}");
    kept("q.jsonl", &settings, &[("q.jsonl", rows)])
}

#[test]
fn a_second_network_in_the_same_trouble_is_told() {
    for (code, news) in [(1, "sending to sky fails"), (75, "sky is 1 row behind")] {
        let repo = watched("targets = ['toot', 'sky', 'x']", &stock(20));
        answer(&repo, "toot", code);
        watch(&repo, 1..=4, true);
        assert_eq!(watch(&repo, 5..=5, true), "");
        answer(&repo, "sky", code);
        assert!(watch(&repo, 6..=7, true).contains(news), "{code}");
        assert_eq!(watch(&repo, 8..=9, true), "");
    }
}

#[test]
fn a_job_that_dies_behind_an_open_incident_is_told_each_time() {
    let unfinished = stock(20).replace(&text(1), "TODO");
    for rows in [stock(20), unfinished] {
        let repo = watched("", &rows);
        watch(&repo, 1..=2, true);
        for first in [3, 9] {
            let told = watch(&repo, first..=first + 2, false);
            assert!(told.contains("nothing has been sent since"), "{first}");
            assert_eq!(watch(&repo, first + 3..=first + 3, false), "");
            assert_eq!(watch(&repo, first + 4..=first + 5, true), "");
        }
    }
}

#[test]
fn a_half_sent_row_without_an_id_is_known_by_its_label_until_every_network_has_it() {
    let repo = half_sent_sheet("", 75);
    repo.write("q.csv", TWO_IN_ONE_SLOT.replace("Owls", "Herons"));
    send_on(&repo, [2]);
    assert_eq!(repo.read("q.csv"), "plannedFor,text\n");

    repo.write("q.csv", "plannedFor,text\n2026-09-01,Maps\n");
    send_on(&repo, 3..=4);
    assert_eq!(posted(&repo, "sky"), "Owls Kettles Maps");
    assert_eq!(posted(&repo, "toot"), "Herons Kettles Maps");
}

#[test]
fn dropping_a_half_sent_row_without_an_id_costs_its_neighbour_no_network() {
    let repo = half_sent_sheet("", 75);
    repo.write("q.csv", TWO_IN_ONE_SLOT.replace("2026-09-01,Owls\n", ""));
    send_on(&repo, [2]);
    assert_eq!(posted(&repo, "sky"), "Owls Kettles");
}

#[test]
fn a_clone_that_does_not_know_the_half_sent_rows_does_not_relabel_them() {
    let hub = two_networks(9).clone_to("hub.git", "--bare");
    let server = hub.clone_to("server", "");
    let push_on = |number| day(&server, number, "09:01").run("queue send --push");
    push_on(1);
    answer(&server, "toot", 75);
    push_on(2);
    push_on(3);

    let laptop = day(&hub.clone_to("laptop", ""), 3, "12:00");
    laptop.run("queue lag").says("`sync`").never_says("realign");
    laptop.run("queue realign").exits(3).says("realign there");
    laptop.commit("Realign");
    laptop.git("push -q");
    push_on(4);
    assert_eq!(posted(&server, "sky"), "p1 p2 p3 p4");
}

#[test]
fn a_new_owner_can_realign() {
    let repo = day(&two_networks(3), 3, "12:00");
    repo.ok("queue realign --dry-run")
        .says("if another clone posts");
    repo.write(
        "kittyclaw.toml",
        format!("sync = false\n{}", repo.read("kittyclaw.toml")),
    );
    repo.ok("queue realign").never_says("warning");
}

#[test]
fn the_hint_for_two_bad_rows_in_turn_names_them_and_frees_the_queue() {
    let poster = r#"command = ['sh', '-c', 'cut -d\" -f4 | grep -v "p[12]" >> ../posted-']"#;
    let settings = format!("slots = '09:00'\nmax_failures = 1\n{poster}");
    let repo = kept("q.jsonl", &settings, &[("q.jsonl", &stock(9))]);
    send_on(&repo, 1..=3);
    let now = day(&repo, 3, "12:00");
    let ran = now.run("queue lag").says("p1 and p2");
    now.sh(ran.stdout.split('`').nth(1).unwrap()).exits(0);
    send_on(&repo, [4]);
    assert_eq!(posted(&repo, ""), "p3");
}

const TWO_IN_ONE_SLOT: &str = "plannedFor,text\n2026-09-01,Owls\n2026-09-01,Kettles\n";

/// A sheet without ids, after a first day on which `toot` has exited with `code`. It is up again.
fn half_sent_sheet(settings: &str, code: u8) -> Repo {
    let poster = POSTER.replace("-f4", "-f12");
    let settings = format!("slots = '09:00'\ntargets = ['sky', 'toot']\n{settings}\n{poster}");
    let repo = kept("q.csv", &settings, &[("q.csv", TWO_IN_ONE_SLOT)]);
    answer(&repo, "toot", code);
    send_on(&repo, [1, 1]);
    answer(&repo, "toot", 0);
    repo
}

#[test]
fn two_half_sent_rows_with_one_label_and_no_id_may_both_be_edited() {
    for (rows, rest) in [
        ("2026-09-01,Herons\n2026-09-01,Maps\n", "Herons Maps"),
        ("2026-09-01,Maps\n", "Maps"),
    ] {
        let repo = half_sent_sheet("per_slot = 2", 75);
        repo.write("q.csv", format!("plannedFor,text\n{rows}"));
        send_on(&repo, [2, 2, 3, 3]);
        assert_eq!(posted(&repo, "sky"), "Owls Kettles");
        assert_eq!(posted(&repo, "toot"), rest);
        assert_eq!(repo.read("q.csv"), "plannedFor,text\n");
    }
}

#[test]
fn a_row_without_an_id_that_may_have_been_sent_stays_aside_when_it_is_rewritten() {
    for (verb, on_toot) in [("done", "Kettles"), ("release", "Kettles Herons")] {
        let repo = half_sent_sheet("", 74);
        let id = day(&repo, 1, "12:00").json("queue project")[1]["id"].clone();
        repo.write("q.csv", TWO_IN_ONE_SLOT.replace("Owls", "Herons"));
        send_on(&repo, 2..=3);
        assert_eq!(posted(&repo, "toot"), "Kettles");

        day(&repo, 3, "12:00").ok(&format!("queue {verb} {id} --target toot"));
        send_on(&repo, 4..=5);
        assert_eq!(posted(&repo, "sky"), "Owls Kettles", "{verb}");
        assert_eq!(posted(&repo, "toot"), on_toot);
        assert_eq!(repo.read("q.csv"), "plannedFor,text\n");
    }
}
