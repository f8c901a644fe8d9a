//! The repositories that the questions about commits are measured in.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use crate::NOW;
use crate::inputs::{repository, run};

/// A stream for `git fast-import`, whose commits are a minute apart and end before now.
struct Stream {
    text: String,
    commits: i64,
}

impl Stream {
    /// Begins `main` with a config.
    fn new(config: &str) -> Self {
        let mut stream = Self {
            text: String::new(),
            commits: 0,
        };
        stream.commit("main", None, [("kittyclaw.toml".into(), config.into())]);
        stream
    }

    /// Adds a commit of these files to a branch, which begins at the commit numbered `fork` if one is given.
    fn commit(
        &mut self,
        branch: &str,
        fork: Option<i64>,
        files: impl IntoIterator<Item = (String, String)>,
    ) {
        self.commits += 1;
        let number = self.commits;
        let subject = format!("Change {number}");
        let at = NOW - 86_400 * 8 + number * 60;
        writeln!(self.text, "commit refs/heads/{branch}\nmark :{number}\ncommitter bench <bench@example.com> {at} +0000\ndata {}\n{subject}", subject.len()).unwrap();
        if let Some(fork) = fork {
            writeln!(self.text, "from :{fork}").unwrap();
        }
        for (path, content) in files {
            writeln!(
                self.text,
                "M 644 inline {path}\ndata {}\n{content}",
                content.len()
            )
            .unwrap();
        }
    }

    /// Adds so many commits to `main`, each of which changes a file in one of `folders` folders.
    fn work(&mut self, commits: i64, folders: i64) {
        for n in 0..commits {
            let path = format!("apps/{}/{}.rs", n * 7 % folders, n % 3);
            self.commit("main", None, [(path, self.commits.to_string())]);
        }
    }

    fn import(self, dir: &Path) {
        fs::write(dir.join(".git/stream"), self.text).unwrap();
        run(
            dir,
            "git fast-import --quiet <.git/stream && git repack -adfq && git reset -q --hard",
        );
    }
}

/// 2,000 commits, of which every fourth has been deployed.
pub fn deploys() -> PathBuf {
    repository("deploys", |dir| {
        let mut stream = Stream::new("");
        stream.work(2000, 50);
        stream.import(dir);
        run(
            dir,
            "for id in $(git rev-list --reverse HEAD | awk 'NR % 4 == 0'); do $KITTYCLAW -q receipt write --commit $id; done",
        );
    })
}

/// A monorepo with a folder for each of so many channels or targets. All were deployed 1,000 and 500 commits ago.
fn monorepo(name: &str, config: &str, folders: i64) -> PathBuf {
    repository(name, |dir| {
        let mut stream = Stream::new(config);
        stream.commit(
            "main",
            None,
            (0..folders).map(|n| (format!("apps/{n}/0.rs"), String::new())),
        );
        stream.work(2000, folders);
        stream.import(dir);
        run(
            dir,
            "for back in 1000 500; do git switch -q --detach main~$back && $KITTYCLAW -q run --if-changed; done; git switch -q main",
        );
    })
}

const DUE: &str = "command = ['true']\nschedule = '@daily'\n";

pub fn channels(count: i64) -> PathBuf {
    let config = String::from_iter(
        (0..count).map(|n| format!("[channel.c{n}]\n{DUE}paths = ['apps/{n}/']\n")),
    );
    monorepo(&format!("paths-{count}"), &config, count)
}

pub fn targets(count: i64) -> PathBuf {
    let names = Vec::from_iter((0..count).map(|n| format!("t{n}")));
    monorepo(
        &format!("targets-{count}"),
        &format!("[channel.site]\n{DUE}targets = {names:?}"),
        50,
    )
}

/// So many release branches of two commits each. HEAD is detached below the tip of the last.
pub fn release_branches(count: i64) -> PathBuf {
    repository(&format!("branches-{count}"), |dir| {
        let mut stream =
            Stream::new("[channel.site]\ncommand = ['true']\nbranches = ['release/*']");
        stream.work(2000, 50);
        for n in 0..count {
            for fork in [Some(2000 - (count - n)), None] {
                stream.commit(
                    &format!("release/{n}"),
                    fork,
                    [("fix".into(), format!("{n} {fork:?}"))],
                );
            }
        }
        stream.import(dir);
        run(
            dir,
            &format!("git switch -q --detach release/{}~", count - 1),
        );
    })
}

/// A live branch `topic` of three commits, whose squash is halfway along the 10,000 commits of `main` since the fork.
pub fn squashed() -> PathBuf {
    repository("squashed", |dir| {
        let mut stream = Stream::new("");
        let files = Vec::from_iter((0..3).map(|n| (format!("topic/{n}"), n.to_string())));
        for (n, file) in files.iter().enumerate() {
            stream.commit("topic", (n == 0).then_some(1), [file.clone()]);
        }
        stream.work(5000, 50);
        stream.commit("main", None, files);
        stream.work(5000, 50);
        stream.import(dir);
        run(
            dir,
            "$KITTYCLAW -q receipt write --commit topic && cp -r .git/kittyclaw .git/pristine",
        );
    })
}

/// How often a command connects, in a clone with these flags of a remote with this config that has run `before`.
pub fn connections(name: &str, config: &str, flags: &str, before: &str, command: &str) -> f64 {
    let dir = repository(name, |dir| {
        let mut stream = Stream::new(&format!("sync = 'origin'\n{config}"));
        stream.commit(
            "main",
            None,
            [(
                "posts.jsonl".into(),
                r#"{"id":"p1","plannedFor":"2026-08-30","text":"A post"}"#.into(),
            )],
        );
        for n in 0..50 {
            stream.commit(
                &format!("release/{n}"),
                Some(2),
                [("fix".into(), n.to_string())],
            );
        }
        stream.commit("release/49", None, [("fix".into(), "again".into())]);
        stream.import(dir);
        run(dir, "git tag v49 release/49~");
    });
    let script = format!(
        "rm -rf hub.git clone && git clone -q --bare . hub.git && $KITTYCLAW -q -C hub.git journal sync --create . &&
        git -c advice.detachedHead=false clone -q {flags} file://$PWD/hub.git clone && cd clone && {before} &&
        for it in upload receive; do git config remote.origin.${{it}}pack \"echo >>$PWD/.git/dialled; git $it-pack\"; done &&
        {{ $KITTYCLAW -q {command} >/dev/null; wc -l <.git/dialled; }}"
    );
    crate::number(&dir, &script)
}

/// The KiB that a command downloads into a sparse, blobless clone of depth 1, beside which lie files of 1 MiB.
pub fn download(command: &str) -> f64 {
    let dir = repository("sparse", |dir| {
        fs::write(dir.join("kittyclaw.toml"), "sync = 'origin'\n[channel.site]\ncommand = ['true']\n[queue.posts]\npath = 'app/posts.jsonl'\ncommand = ['true']").unwrap();
        run(
            dir,
            r#"mkdir app video && echo '{"id":"p1","plannedFor":"2026-08-30","text":"A post"}' >app/posts.jsonl &&
            for n in 1 2 3 4 5; do head -c 1048576 /dev/urandom >video/large; echo $n >app/page; git add -A; git commit -qm $n; done"#,
        );
    });
    let script = format!(
        "rm -rf hub.git clone && git clone -q --bare . hub.git && git -C hub.git config uploadpack.allowFilter true &&
        $KITTYCLAW -q -C hub.git journal sync --create . && git clone -q hub.git clone &&
        for back in 4 2; do $KITTYCLAW -q -C clone run --commit main~$back; done && rm -rf clone &&
        git clone -q --depth 1 --filter blob:none --sparse file://$PWD/hub.git clone && cd clone && git sparse-checkout set app &&
        git config remote.origin.uploadpack 'counted() {{ git upload-pack \"$1\" | tee -a '$PWD'/.git/sent; }}; counted' &&
        $KITTYCLAW -q {command} >/dev/null && wc -c <.git/sent"
    );
    crate::number(&dir, &script) / 1024.0
}
