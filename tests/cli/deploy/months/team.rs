//! What a team does in a day, and what must hold of the site afterwards.

use std::collections::BTreeSet;
use std::fs;

use super::site::{Files, Setup, TARGETS, bug_in, files_in, files_of};
use crate::support::{Ran, Repo};

/// A bug that is on `main`.
struct Bug {
    file: String,
    is_rolled_back: bool,
    /// Whether the rollback took away nothing else.
    left_alone: bool,
}

pub struct Team {
    rng: fastrand::Rng,
    setup: Setup,
    /// The clone in which people commit.
    author: Repo,
    minutes: i64,
    changes: usize,
    bug: Option<Bug>,
    /// The commits of the live hotfixes that `main` lacks, oldest first.
    hotfixes: Vec<String>,
    /// The files that people have deleted on purpose.
    deleted: BTreeSet<String>,
    /// Each different state that the first target has been in, less those with edits or bugs.
    good: Vec<Files>,
    /// Each state that staging has been in without edits.
    staged: Vec<Files>,
    /// What has happened, for the message of a failure.
    story: String,
}

impl Drop for Team {
    fn drop(&mut self) {
        if std::thread::panicking() {
            panic_note(&self.story);
        }
    }
}

#[expect(
    clippy::print_stderr,
    reason = "the test harness shows this with the failure"
)]
fn panic_note(story: &str) {
    eprintln!("{story}");
}

impl Team {
    pub fn new(seed: u64, setup: Setup) -> Self {
        let hub = setup.hub();
        hub.clone_to("server", "");
        let mut team = Self {
            rng: fastrand::Rng::with_seed(seed),
            setup,
            author: hub.clone_to("author", ""),
            minutes: 0,
            changes: 0,
            bug: None,
            hotfixes: Vec::new(),
            deleted: BTreeSet::new(),
            good: Vec::new(),
            staged: Vec::new(),
            story: format!("seed {seed}, {setup:?}\n"),
        };
        team.pipeline();
        team
    }

    pub fn work_a_day(&mut self) {
        match self.rng.u8(..12) {
            0 | 1 => self.hotfix(),
            2 | 3 if !self.hotfixes.is_empty() => self.merge_hotfixes(),
            4..=6 if self.bug.is_none() => self.bad_release(),
            4..=6 => self.mend(),
            7 => self.stray_edit(),
            8 => self.mishap("outage"),
            9 => self.mishap("kill"),
            10 if self.bug.is_none() => self.revert_a_feature(),
            _ => _ = self.merge("feature", "fine"),
        }
        self.pipeline();
    }

    /// Mends and merges everything, after which the site must have caught up.
    pub fn settle(&mut self) {
        self.merge_hotfixes();
        self.pipeline();
        self.mend();
        self.pipeline();
    }

    fn tick(&mut self) {
        self.minutes += 10;
        let now = chrono::DateTime::from_timestamp(1_790_000_000 + self.minutes * 60, 0).unwrap();
        self.author = self.author.at(&now.format("%FT%TZ").to_string());
    }

    fn git(&mut self, script: &str) -> String {
        self.tick();
        self.story += &format!("$ {script}\n");
        self.author.sh(script).exits(0).stdout.trim().into()
    }

    /// The server, or a fresh runner on `branch`.
    fn machine(&mut self, branch: &str) -> Repo {
        self.tick();
        if self.setup == Setup::Server {
            return self.author.sibling("server");
        }
        let _ = fs::remove_dir_all(self.author.sibling("runner").dir);
        self.author.sibling("hub.git").clone_to(
            "runner",
            &format!("--template= --depth 1 --branch {branch}"),
        )
    }

    fn site(&self) -> [Files; 2] {
        TARGETS.map(|target| files_in(&self.author, target))
    }

    /// Calls kittyclaw, and holds it to the rules that every call must keep.
    fn call(&mut self, machine: &Repo, arguments: &str) -> Ran {
        let home = machine.sibling("");
        let before = self.site();
        let checkout = files_in(machine, "server/web");
        home.write("ran-in", "");
        let ran = machine.run(arguments);
        self.story += &format!("$ kittyclaw {arguments}\n{}", ran.all());

        let ran_in = home.read("ran-in");
        assert!(
            ran_in.is_empty() || ran_in.trim() == machine.dir.to_str().unwrap(),
            "a command ran in another folder"
        );
        if ran.code == 75 {
            assert_eq!(self.site(), before, "a refused run changed the site");
            assert_eq!(
                files_in(machine, "server/web"),
                checkout,
                "a refused commit reached the server's disk"
            );
        }
        let staging = files_in(machine, "staging");
        if !is_edited(&staging) {
            self.staged.push(staging);
        }
        for (before, after) in before.iter().zip(self.site()) {
            if arguments.starts_with("run") {
                let lost = Vec::from_iter(
                    before
                        .keys()
                        .filter(|it| !after.contains_key(*it) && !self.deleted.contains(*it)),
                );
                assert!(lost.is_empty(), "live work has left: {lost:?}");
            }
            let is_back =
                self.bug.as_ref().is_some_and(|bug| bug.is_rolled_back) && bug_in(&after).is_some();
            assert!(!is_back, "a bug that was rolled back is live again");
            if self.setup == Setup::Staged && arguments.contains("--from") && *before != after {
                assert!(
                    self.staged.contains(&after),
                    "production got files that staging never had as a release"
                );
            }
        }
        let [first, _] = self.site();
        if bug_in(&first).is_none() && !is_edited(&first) && self.good.last() != Some(&first) {
            self.good.push(first);
        }
        ran
    }

    /// What runs unattended after each merge.
    fn deploy(&mut self, flags: &str) -> Ran {
        let mut source = if self.setup == Setup::Server {
            "--pull"
        } else {
            ""
        };
        if self.setup == Setup::Staged {
            let runner = self.machine("main");
            self.call(&runner, "run --channel staging --if-changed");
            source = "--from staging";
        }
        let machine = self.machine("main");
        self.call(
            &machine,
            &format!("run --channel prod --if-changed {source} {flags}"),
        )
    }

    fn pipeline(&mut self) {
        let ran = self.deploy("");
        assert!([0, 75].contains(&ran.code), "the deploy broke");
        let is_held = self.bug.as_ref().is_some_and(|bug| bug.is_rolled_back);
        if self.hotfixes.is_empty() && !is_held {
            let main = files_of(&self.author, "main");
            assert_eq!(
                self.site(),
                [main.clone(), main],
                "sound work has not shipped"
            );
        }
        self.roll_back_a_bug();
        self.check_live();
    }

    /// What `live` says, in a clone that is kept.
    fn live(&self) -> serde_json::Value {
        let clone = if self.setup == Setup::Server {
            "server"
        } else {
            "author"
        };
        self.author.sibling(clone).json("live --channel prod")
    }

    fn check_live(&mut self) {
        let live = self.live();
        for (row, files) in live.as_array().unwrap().iter().zip(self.site()) {
            assert_eq!(
                row["dirty"],
                is_edited(&files),
                "`live` is wrong about edits"
            );
            if row["dirty"] == false {
                assert_eq!(
                    files_of(&self.author, row["commit"].as_str().unwrap()),
                    files,
                    "`live` is not true of the site"
                );
            }
        }
        if self.setup == Setup::Server {
            assert_eq!(
                files_in(&self.author, "server/web"),
                self.site()[0],
                "the checkout is not what was deployed"
            );
        }
    }

    /// Whoever is on call rolls a bug back, and sometimes twice.
    fn roll_back_a_bug(&mut self) {
        let [bad, _] = self.site();
        if bug_in(&bad).is_none() {
            return;
        }
        let good = self.good.last().unwrap().clone();
        for _ in 0..self.rng.u8(1..3) {
            let machine = self.machine("main");
            self.call(&machine, "rollback --channel prod").exits(0);
            assert_eq!(
                self.site(),
                [good.clone(), good.clone()],
                "the rollback did not restore the last good files"
            );
        }
        let bug = self.bug.as_mut().unwrap();
        bug.is_rolled_back = true;
        bug.left_alone = bad.iter().filter(|(name, _)| **name != bug.file).eq(&good);
    }

    /// A script that commits a new file, and that file's name.
    fn new_file(&mut self, kind: &str, text: &str) -> (String, String) {
        self.changes += 1;
        let file = format!("{kind}{}", self.changes);
        (
            format!("printf {text}-{file} >web/{file} && git add web && git commit -qm {file}"),
            file,
        )
    }

    /// Brings the commits `range`, which end in `tip`, to `main` in one of the usual ways.
    fn land(&mut self, range: &str, tip: &str) {
        let way = match self.rng.u8(..4) {
            0 => format!("git merge -q --no-edit {tip}"),
            1 => format!("git merge -q --no-edit --no-ff {tip}"),
            2 => format!("git merge -q --squash {tip} && git commit -qm Squash"),
            _ => format!("git cherry-pick {range}"),
        };
        self.git(&format!(
            "git switch -q main && {way} && git push -q origin main"
        ));
    }

    fn merge(&mut self, kind: &str, text: &str) -> String {
        let (mut script, file) = self.new_file(kind, text);
        if text == "fine" && self.rng.bool() {
            script += &format!(" && {}", self.new_file(kind, text).0);
        }
        self.git(&format!("git switch -qC topic main && {script}"));
        self.land("main..topic", "topic");
        file
    }

    fn revert_a_feature(&mut self) {
        let file = self.merge("feature", "doubtful");
        self.pipeline();
        self.revert(&file);
    }

    fn revert(&mut self, file: &str) {
        self.git(&format!("git revert --no-edit $(git log -1 --format=%H -- web/{file}) && git push -q origin main"));
        self.deleted.insert(file.into());
    }

    fn hotfix(&mut self) {
        let live = self.live()[0]["commit"].clone();
        let (script, branch) = self.new_file("hotfix", "fine");
        let commit = self.git(&format!("git switch -qc {branch} {live} && {script} && git push -q origin {branch} && git rev-parse HEAD && git switch -q main"));
        let machine = self.machine(&branch);
        let flags = match self.setup {
            Setup::Runners => String::new(),
            Setup::Staged => "--override not_promoted --message urgent".into(),
            Setup::Server => {
                machine.git("fetch -q");
                format!("--commit origin/{branch}")
            }
        };
        self.call(&machine, &format!("run --channel prod {flags}"))
            .exits(0);
        assert!(
            self.site()[0].contains_key(&branch),
            "the hotfix has not shipped"
        );
        self.hotfixes.push(commit);
    }

    fn merge_hotfixes(&mut self) {
        let commits = std::mem::take(&mut self.hotfixes);
        if let Some(tip) = commits.last() {
            self.land(&commits.join(" "), tip);
        }
    }

    fn bad_release(&mut self) {
        let file = self.merge("bug", "broken");
        self.bug = Some(Bug {
            file,
            is_rolled_back: false,
            left_alone: false,
        });
        if self.rng.bool() {
            self.deploy("--target eu");
            self.roll_back_a_bug();
        }
    }

    fn mend(&mut self) {
        let Some(Bug {
            file, left_alone, ..
        }) = self.bug.take()
        else {
            return;
        };
        let push = "git push -q origin main";
        match self.rng.u8(..3) {
            0 => _ = self.git(&format!("printf mended >web/{file} && git commit -qam Mend --trailer \"Fixes: $(git log -1 --format=%h -- web/{file})\" && {push}")),
            1 if left_alone => _ = self.git(&format!("git rm -q web/{file} && git commit -qm 'Take it out' && {push}")),
            _ => self.revert(&file),
        }
        self.deleted.insert(file);
    }

    /// Someone deploys an edit that they never commit.
    fn stray_edit(&mut self) {
        let machine = self.machine("main");
        machine.write("web/index", "stray");
        self.call(&machine, "run --channel prod");
        if self.setup == Setup::Staged {
            self.call(&machine, "run --channel staging");
            machine.git("checkout -q -- web");
            self.call(&machine, "run --channel prod --from staging");
            assert!(
                !is_edited(&self.site()[0]),
                "an edit has reached production"
            );
        }
        machine.git("checkout -q -- web");
    }

    /// A merge's first deploy fails, or is killed.
    fn mishap(&mut self, kind: &str) {
        self.merge("feature", "fine");
        self.author.sibling("").write(kind, "");
        self.deploy("");
        fs::remove_file(self.author.sibling(kind).dir).unwrap();
    }
}

fn is_edited(files: &Files) -> bool {
    files.get("index").is_some_and(|text| text == "stray")
}
