//! Stale dependencies. `tests/interop.sh` checks the same rules against real npm.

use serde_json::{Value, json};

use crate::deploy::running::{deploying, last_receipt};
use crate::support::{Repo, column};

#[test]
fn dependencies_that_stay_stale_fail_the_attempt_before_the_command() {
    let repo = deploying("", "deps = { check = \"npm\", restore = [\"true\"] }");
    repo.write(
        "package-lock.json",
        r#"{"lockfileVersion":2,"packages":{"node_modules/a":{"version":"2.0.0"}}}"#,
    );
    repo.run("run").exits(2).says("a is missing");
    assert_eq!(
        (&last_receipt(&repo)["reason"], repo.has("deploys")),
        (&json!("stale_dependencies"), false)
    );
}

#[test]
fn deps_check_names_what_is_missing_or_differs() {
    let dir = Repo::nowhere();
    let packages = json!({
        "": { "version": "9.0.0" },
        "packages/own": { "version": "9.0.0" },
        "node_modules/own": { "link": true },
        "node_modules/@scope/a": { "version": "1.0.0" },
        "node_modules/@scope/a/node_modules/b": { "version": "1.0.0" },
        "node_modules/native": { "version": "1.0.0", "optional": true },
        "node_modules/lint": { "version": "1.0.0", "dev": true },
        "node_modules/test": { "version": "1.0.0", "dev": true },
    });
    dir.write(
        "package-lock.json",
        json!({ "lockfileVersion": 3, "packages": packages }).to_string(),
    );
    let install = |name: &str, version| {
        dir.write(
            &format!("node_modules/{name}/package.json"),
            json!({ "version": version }).to_string(),
        )
    };
    let stale = || column(&dir.json("deps check")["stale"], "name");
    assert_eq!(stale(), json!(["@scope/a", "b", "lint", "test"]));
    install("@scope/a", "1.0.0");
    install("@scope/a/node_modules/b", "v1.0.0");
    dir.ok("deps check");
    install("lint", "1.0.0");
    install("native", "0.9.0");
    assert_eq!(stale(), json!(["native", "test"]));
    dir.run("deps check").exits(2).says("npm ci");
}

#[test]
fn a_lockfile_of_version_1_cannot_be_checked() {
    let dir = Repo::nowhere();
    dir.write("package-lock.json", r#"{"lockfileVersion":1}"#);
    dir.run("deps check").exits(3).says("version 2 or 3");
}

/// A project whose lockfile has these packages, of which those in `installed` are there.
fn project(locked: Value, installed: &[&str]) -> Repo {
    let dir = Repo::nowhere();
    let entries = locked
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, entry)| (format!("node_modules/{name}"), entry.clone()));
    dir.write(
        "package-lock.json",
        json!({ "lockfileVersion": 3, "packages": Value::from_iter(entries) }).to_string(),
    );
    dir.write("node_modules/.keep", "");
    for name in installed {
        dir.write(
            &format!("node_modules/{name}/package.json"),
            json!({ "name": name, "version": "1.0.0" }).to_string(),
        );
    }
    dir
}

fn stale(dir: &Repo) -> Value {
    column(&dir.json("deps check")["stale"], "name")
}

#[test]
fn a_group_counts_as_omitted_when_only_other_packages_are_installed() {
    let locked = json!({ "a": {}, "tool": { "dev": true }, "host": { "peer": true } });
    assert_eq!(stale(&project(locked.clone(), &["a"])), json!([]));
    assert_eq!(stale(&project(locked, &[])), json!(["a", "host", "tool"]));
}

#[test]
fn a_group_that_npmrc_includes_must_be_installed() {
    let locked = json!({ "a": {}, "tool": { "dev": true }, "host": { "peer": true } });
    let told = project(locked, &["a"]);
    told.write(
        ".npmrc",
        "; ours\r\ninclude[] = dev\r\ninclude[]=\"peer\"\r\n",
    );
    assert_eq!(stale(&told), json!(["host", "tool"]));
}

#[test]
fn what_is_omitted_follows_npms_environment() {
    let only_dev = project(json!({ "tool": { "dev": true } }), &[]);
    assert_eq!(stale(&only_dev), json!(["tool"]));
    for (name, value) in [
        ("NODE_ENV", "production"),
        ("npm_config_omit", "dev"),
        ("NPM_CONFIG_PRODUCTION", "true"),
    ] {
        only_dev.with(name, value).ok("deps check");
        only_dev
            .with(name, value)
            .with("npm_config_include", "dev")
            .run("deps check")
            .exits(2);
    }
}

#[test]
fn an_alias_must_hold_the_package_that_it_names() {
    let dir = project(
        json!({ "pad": { "name": "new-pad", "version": "1.0.0" } }),
        &["pad"],
    );
    dir.run("deps check").exits(2).says("new-pad@1.0.0");
    dir.write(
        "node_modules/pad/package.json",
        r#"{"name":"new-pad","version":"1.0.0"}"#,
    );
    dir.ok("deps check");
}

#[test]
fn only_this_platforms_binary_is_required() {
    let locked = json!({
    "a": { "optionalDependencies": { "ours": "1", "windows": "1", "barred": "1", "built": "1" } },
    "ours": { "optional": true, "os": ["linux", "darwin"], "cpu": ["!mips"] },
    "windows": { "optional": true, "os": "win32" },
    "barred": { "optional": true, "os": ["!linux", "!darwin"] },
    "built": { "optional": true, "os": ["linux", "darwin"], "hasInstallScript": true },
    "unasked": { "optional": true, "os": ["linux", "darwin"] },
    });
    let dir = project(locked, &["a"]);
    assert_eq!(stale(&dir), json!(["ours"]));
    dir.with("npm_config_omit", "optional").ok("deps check");
}

#[test]
fn any_lockfile_is_restored_when_it_differs_from_this_worktrees_last_good_restore() {
    let repo = deploying(
        "",
        "deps = { check = \"files\", files = [\"uv.lock\"], restore = [\"./restore\"] }\nretry = { backoff = \"0s\", max_runs = 9 }",
    );
    repo.script("restore", "echo x >> restores; [ ! -e broken ]");
    let restores = |repo: &Repo| repo.read("restores").lines().count();
    repo.run("run").exits(2).says("uv.lock does not exist");
    repo.write("uv.lock", "one");
    repo.commit("Lock");
    repo.ok("run");
    assert_eq!(last_receipt(&repo)["meta"]["dependencies"], "restored");
    repo.ok("run");
    assert_eq!(restores(&repo), 1);

    repo.write("uv.lock", "two");
    repo.write("broken", "");
    repo.run("run").exits(2).says("uv.lock has changed");
    // The failed restore may have left anything, so the old lockfile is restored again.
    repo.sh("rm broken; printf one > uv.lock").exits(0);
    repo.ok("run");
    assert_eq!(restores(&repo), 3);

    let other = repo.worktree("other");
    other.ok("run");
    assert_eq!(restores(&other), 1);
}
