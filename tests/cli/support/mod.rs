//! Scratch repositories, and assertions on what a command did.

pub mod queue;
pub mod server;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Once, mpsc};
use std::time::{Duration, Instant};

use nix::sys::signal::{self, SigHandler, Signal};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_kittyclaw");

/// No test may take longer than this, whatever it is waiting for.
const LONGEST_TEST: Duration = Duration::from_secs(600);

pub const DAILY: &str = "[channel.daily]\nschedule = \"@daily\"\ngrace = \"8h\"\n";

/// A directory and the whole environment of what is run in it.
#[derive(Clone)]
pub struct Repo {
    home: Arc<TempDir>,
    _deadline: mpsc::Sender<()>,
    pub dir: PathBuf,
    env: BTreeMap<String, String>,
}

impl Repo {
    /// An empty directory that is in no repository.
    pub fn nowhere() -> Self {
        static SIGNALS: Once = Once::new();
        SIGNALS.call_once(stop_ignoring_signals);
        let home = TempDir::new().unwrap();
        let dir = home.path().canonicalize().unwrap();
        let identity = "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n";
        fs::write(
            dir.join(".gitconfig"),
            format!("{identity}[protocol \"file\"]\nallow = always\n"),
        )
        .unwrap();
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var_os("PATH").unwrap().display()
        );
        let home_text = dir.to_str().unwrap();
        let env = [
            ("HOME", home_text),
            ("PATH", &path),
            ("TZ", "Pacific/Chatham"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
        ];
        let env = env
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into();
        let ceiling = dir.parent().unwrap().to_str().unwrap().to_owned();
        Self {
            home: Arc::new(home),
            _deadline: deadline(),
            dir,
            env,
        }
        .with("GIT_CEILING_DIRECTORIES", &ceiling)
        .at("2026-08-30T12:00:00Z")
    }

    /// A repository with one commit.
    pub fn new() -> Self {
        let repo = Self::nowhere().init("repo", "");
        repo.commit("Start");
        repo
    }

    pub fn configured(config: &str) -> Self {
        let repo = Self::new();
        repo.write("kittyclaw.toml", config);
        repo
    }

    /// A bare remote whose clones have this config, and on which a journal has been begun.
    pub fn hub(config: &str) -> Self {
        Self::hub_without_journal(config).with_journal()
    }

    /// Begins a journal on this remote.
    pub fn with_journal(self) -> Self {
        let founder = self.clone_to("founder", "");
        founder.ok("journal sync --create");
        fs::remove_dir_all(founder.dir).unwrap();
        self
    }

    pub fn hub_without_journal(config: &str) -> Self {
        let repo = Self::configured(config);
        repo.commit("Configure");
        repo.clone_to("hub.git", "--bare")
    }

    pub fn init(&self, name: &str, flags: &str) -> Self {
        self.sibling("").git(&format!("init -q {flags} {name}"));
        self.sibling(name)
    }

    /// Another directory under the same home.
    pub fn sibling(&self, name: &str) -> Self {
        Self {
            dir: self.home.path().canonicalize().unwrap().join(name),
            ..self.clone()
        }
    }

    pub fn worktree(&self, name: &str) -> Self {
        self.git(&format!(
            "worktree add -q -b {name} {}",
            self.sibling(name).dir.display()
        ));
        self.sibling(name)
    }

    pub fn clone_to(&self, name: &str, flags: &str) -> Self {
        self.sibling("").git(&format!(
            "clone -q {flags} file://{} {name}",
            self.dir.display()
        ));
        self.sibling(name)
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut repo = self.clone();
        repo.env.insert(name.into(), value.into());
        repo
    }

    pub fn without(&self, name: &str) -> Self {
        let mut repo = self.clone();
        repo.env.remove(name);
        repo
    }

    /// Sets kittyclaw's clock and git's.
    pub fn at(&self, now: &str) -> Self {
        self.with("KITTYCLAW_NOW", now)
            .with("GIT_COMMITTER_DATE", now)
            .with("GIT_AUTHOR_DATE", now)
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(&self.dir)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null());

        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.program(BINARY, arguments)
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Ran {
        self.run(arguments).exits(0)
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("--json {arguments}")).json()
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(self.program("/bin/sh", "-c").arg(script))
    }

    pub fn try_git(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.program("git", arguments))
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        self.try_git(arguments).exits(0).stdout.trim_end().into()
    }

    /// Commits everything, past any hook.
    pub fn commit(&self, subject: &str) -> String {
        self.git("add -A");
        self.git(&format!(
            "commit -q --no-verify --allow-empty -m {}",
            shlex::try_quote(subject).unwrap()
        ));
        self.git("rev-parse HEAD")
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.dir.join(path).parent().unwrap()).unwrap();
        let mut file = fs::File::create(self.dir.join(path)).unwrap();
        file.write_all(contents.as_ref()).unwrap();
        // Unlike a person, a test can change a file twice within one tick of the kernel's clock.
        #[allow(clippy::disallowed_methods, reason = "a file's time is the host's")]
        file.set_modified(std::time::SystemTime::now()).unwrap();
    }

    pub fn script(&self, path: &str, body: &str) {
        // Written by a child, or a fork on another thread could hold it open and make it "busy".
        self.write(&format!("{path}.text"), format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!(
            "cat '{path}.text' > '{path}' && rm '{path}.text' && chmod +x '{path}'"
        ))
        .exits(0);
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap_or_default()
    }

    pub fn has(&self, path: &str) -> bool {
        self.dir.join(path).exists()
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.dir.join(path))
            .unwrap()
            .permissions()
            .mode()
            & 0o7777
    }

    pub fn records(&self) -> Vec<Value> {
        self.read(JOURNAL)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn records_of(&self, kind: &str) -> Vec<Value> {
        self.records()
            .into_iter()
            .filter(|record| record["kind"] == kind)
            .collect()
    }

    /// Appends records made from the format's description alone.
    pub fn forge(&self, bodies: impl IntoIterator<Item = Value>) {
        let mut journal = self.read(JOURNAL);
        let last = self.records().pop();
        let (mut seq, mut prev) = last.map_or((0, Value::Null), |last| {
            (last["seq"].as_u64().unwrap(), last["id"].clone())
        });
        for body in bodies {
            seq += 1;
            let mut record =
                json!({ "v": 1, "seq": seq, "prev": prev, "at": "2026-08-29T01:00:00.000Z" });
            record
                .as_object_mut()
                .unwrap()
                .extend(body.as_object().unwrap().clone());
            let id = hex::encode(Sha256::digest(record.to_string()));
            journal += &format!("{{\"id\":\"{id}\",{}\n", &record.to_string()[1..]);
            prev = id.into();
        }
        self.write(JOURNAL, journal);
    }
}

/// A channel's command, which leaves a line in a file that all clones share.
pub const DEPLOY: &str = "command = ['sh', '-c', 'echo x >> ../deploys']\n";
pub const JOURNAL: &str = ".git/kittyclaw/journal.jsonl";

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "no {text:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.all().contains(text), "{text:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn says_nothing(self) {
        assert_eq!(self.all(), "");
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let parsed = serde_json::from_str(&self.stdout);
        assert!(parsed.is_ok(), "not JSON:\n{}", self.all());
        parsed.unwrap()
    }
}

/// One key of each item of an array.
#[track_caller]
pub fn column(items: &Value, key: &str) -> Value {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].clone())
        .collect()
}

/// Asserts that `actual` has each of `expected`'s keys, with its value.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(key), Some(value), "`{key}` in {actual:#}");
    }
}

/// Starts all the commands, then waits for them.
pub fn race(commands: impl IntoIterator<Item = Command>) -> Vec<Ran> {
    let start = |mut command: Command| {
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = commands.into_iter().map(start).collect();
    children
        .into_iter()
        .map(|child| child.wait_with_output().unwrap().into())
        .collect()
}

/// Under `nohup` or `&` some signals are ignored, and children would inherit that. A handler that does
/// nothing serves this process as well, and children start without it.
#[expect(unsafe_code)]
fn stop_ignoring_signals() {
    extern "C" fn nothing(_: i32) {}
    for each in [
        Signal::SIGHUP,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGTERM,
        Signal::SIGTSTP,
        Signal::SIGTTIN,
        Signal::SIGTTOU,
    ] {
        // SAFETY: the new handler is empty, and the old one is put back as it was.
        unsafe {
            let old = signal::signal(each, SigHandler::Handler(nothing)).unwrap();
            if !matches!(old, SigHandler::SigIgn) {
                signal::signal(each, old).unwrap();
            }
        }
    }
}

/// Ends the whole run, and names the test, unless the result is dropped in time. A thread that is
/// blocked in a system call cannot be failed by itself.
fn deadline() -> mpsc::Sender<()> {
    let (alive, ended) = mpsc::channel();
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::thread::spawn(move || {
        if ended.recv_timeout(LONGEST_TEST) == Err(mpsc::RecvTimeoutError::Timeout) {
            let _ = writeln!(std::io::stderr(), "{test} hangs");
            std::process::exit(101);
        }
    });
    alive
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
