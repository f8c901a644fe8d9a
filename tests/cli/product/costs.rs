//! Commands start git, connect and download no more than their answers need. Nothing here is timed.

use crate::deploy::releases::{SHIP, change, committed, shipped};
use crate::support::Repo;

/// How many times a command starts git.
fn gits(repo: &Repo, command: &str) -> usize {
    let real = repo.sh("command -v git").stdout;
    repo.script(
        "../bin/git",
        &format!("echo >>$HOME/gits; exec {} \"$@\"", real.trim()),
    );
    repo.write("../gits", "");
    repo.sh(&format!("PATH=$HOME/bin:$PATH kittyclaw {command}"))
        .exits(0);
    repo.read("../gits").lines().count()
}

/// How many times a command connects to the remote.
fn connections(clone: &Repo, command: &str) -> usize {
    for service in ["upload", "receive"] {
        clone.git(&format!(
            "config remote.origin.{service}pack 'echo >>$HOME/dialled; git {service}-pack'"
        ));
    }
    clone.write("../dialled", "");
    clone.ok(command);
    clone.read("../dialled").lines().count()
}

fn channels(count: usize, keys: &str) -> String {
    String::from_iter(
        (0..count)
            .map(|n| format!("[channel.c{n}]\ncommand = ['true']\npaths = 'apps/{n}'\n{keys}\n")),
    )
}

#[test]
fn the_views_start_git_no_more_often_for_many_channels_and_deploys() {
    let counts = [1, 8].map(|count| {
        let repo = committed(&channels(count, "max_behind = '9d'"));
        for round in 0..3 {
            (0..count).for_each(|n| drop(change(&repo, &format!("apps/{n}/file"))));
            if round < 2 {
                repo.ok("run --if-changed");
            }
        }
        [
            "timeline",
            "status",
            "live",
            "changes",
            "stats",
            "metrics",
            "report -o -",
            "live --contains HEAD~ || true",
        ]
        .map(|view| gits(&repo, view))
    });
    assert_eq!(counts[0], counts[1]);
}

#[test]
fn a_tick_with_nothing_to_do_connects_once() {
    let clone = Repo::hub(&format!(
        "sync = 'origin'\n{}",
        channels(6, "schedule = '@daily'")
    ))
    .clone_to("clone", "");
    clone.ok("run --if-due");
    for command in ["run --if-due", "run --if-changed"] {
        assert_eq!(connections(&clone, command), 1, "{command}");
    }
}

#[test]
fn a_shallow_runner_on_a_tag_asks_about_all_release_branches_at_once() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n[channel.site]\nbranches = ['main', 'release/*']\n{SHIP}"
    ));
    let author = hub.clone_to("author", "");
    for n in 0..10 {
        author.git(&format!("switch -qc release/{n} main"));
        change(&author, &format!("fix{n}"));
    }
    author.git("tag v9");
    change(&author, "later");
    author
        .sh("git push -q --all && git push -q --tags")
        .exits(0);
    assert!(connections(&hub.clone_to("runner", "--depth 1 --branch v9"), "run") <= 5);
}

#[test]
fn a_server_of_the_old_protocol_does_not_make_if_changed_deploy() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n[channel.site]\npaths = 'api'\n{SHIP}"
    ));
    let author = hub.clone_to("author", "");
    change(&author, "api/main");
    author.ok("run");
    author
        .sh("for n in $(seq 110); do git commit -q --allow-empty -m $n; done; git push -q")
        .exits(0);
    let runner = hub.clone_to("runner", "--depth 1");
    runner.git("config remote.origin.uploadpack 'unset GIT_PROTOCOL; git upload-pack'");
    runner.ok("run --if-changed").says("no change to deploy");
    assert_eq!(shipped(&hub).len(), 1);
}

#[test]
fn a_sparse_runner_downloads_no_file_outside_its_checkout() {
    let hub = Repo::hub(&format!("sync = 'origin'\n[channel.site]\n{SHIP}"));
    hub.git("config uploadpack.allowFilter true");
    let author = hub.clone_to("author", "");
    let mut videos = Vec::new();
    for (step, command) in ["run", "run", "rollback"].into_iter().enumerate() {
        for file in ["video/large", "app/page", "app/other"] {
            change(&author, file);
        }
        videos.push(author.git("rev-parse HEAD:video/large"));
        author.git("push -q");
        let runner = hub.clone_to(
            &format!("runner{step}"),
            "--depth 1 --filter blob:none --sparse",
        );
        runner.git("sparse-checkout set app");
        runner.ok(command);
        let objects = runner.git("cat-file --batch-all-objects --batch-check");
        assert!(
            !videos.iter().any(|video| objects.contains(video)),
            "{command}"
        );
    }
}
