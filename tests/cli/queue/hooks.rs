use crate::support::queue::rows;
use crate::support::{BINARY, Ran, Repo};

const HOOK: &str = ".git/hooks/pre-commit";

/// With a change in the working file that the gate must stop.
fn about_to_break() -> Repo {
    let repo = Repo::stocked(&rows("2026-09-06T23", "tm"));
    repo.stock(&rows("2026-09-06T23", "tt"));
    repo
}

/// As a desktop client commits: git is found, and kittyclaw is not.
fn commit_without_path(repo: &Repo) -> Ran {
    let git = repo.sh("command -v git").stdout;
    Ran::of(
        &mut repo
            .with("PATH", "/nonexistent")
            .program(git.trim_end(), "commit -qam Break"),
    )
}

#[test]
fn installing_is_repeatable_and_uninstalling_leaves_no_trace() {
    let repo = about_to_break();
    let before = repo.sh("cat .git/config; ls .git/hooks").stdout;
    repo.run("hook status").exits(1).says("is not installed");
    repo.worktree("linked").ok("hook install");
    repo.ok("hook install");
    assert_eq!(repo.json("hook status")["installed"], true);
    assert_eq!(repo.read(HOOK), include_str!("../../../hooks/pre-commit"));
    repo.ok("hook uninstall");
    assert_eq!(repo.sh("cat .git/config; ls .git/hooks").stdout, before);
}

#[test]
fn the_hook_finds_the_binary_without_path_and_says_so_if_it_is_gone() {
    let repo = about_to_break();
    let odd = "../it's $(here) `x`";
    repo.sh(&format!(
        "mkdir {0} && cp '{BINARY}' {0}/kittyclaw && {0}/kittyclaw hook install",
        shlex::try_quote(odd).unwrap()
    ))
    .exits(0);
    commit_without_path(&repo)
        .exits(1)
        .says("two text-only posts");
    std::fs::remove_dir_all(repo.dir.join(odd)).unwrap();
    commit_without_path(&repo)
        .exits(1)
        .says("kittyclaw hook install");
    repo.run("hook status")
        .exits(1)
        .says("cannot find the kittyclaw program");
}

#[test]
fn the_scripts_work_when_copied_by_hand() {
    let repo = about_to_break();
    repo.sh(&format!(
        "cp -p '{}'/hooks/* .git/hooks/",
        env!("CARGO_MANIFEST_DIR")
    ))
    .exits(0);
    repo.try_git("commit -qam Break")
        .exits(1)
        .says("two text-only posts");
}

#[test]
fn someone_elses_hook_is_left_alone_and_the_printed_line_works_in_it() {
    let repo = about_to_break();
    repo.script(HOOK, "exec true");
    let refusal = repo.run("hook install").exits(2).says("--chain");
    assert!(
        repo.read(HOOK) == "#!/bin/sh\nexec true\n" && !repo.has(".git/hooks/pre-merge-commit")
    );
    let line = refusal.stderr.lines().nth(1).unwrap();
    repo.script(HOOK, &format!("exec true\n{line}"));
    repo.run("hook status")
        .exits(1)
        .says("does not call the gate");
    repo.script(HOOK, "kittyclaw queue check --staged\necho done");
    repo.run("hook status")
        .exits(1)
        .says("ignores its exit code");
    repo.script(HOOK, &format!("{line}\nexec true"));
    repo.ok("hook install");
    repo.try_git("commit -qam Break")
        .exits(1)
        .says("two text-only posts");
}

#[test]
fn a_chained_hook_keeps_its_name_its_neighbours_and_its_veto() {
    let repo = about_to_break();
    repo.script(
        "tools/dispatch",
        r#". "$(dirname "$0")/helper.sh"; [ "${0##*/}" = pre-commit ] && exec test ! -e veto"#,
    );
    repo.write(".git/hooks/helper.sh", "echo ran >> .git/log");
    std::os::unix::fs::symlink("../../tools/dispatch", repo.dir.join(HOOK)).unwrap();
    repo.ok("hook install --chain");
    repo.ok("hook install --chain");
    repo.try_git("commit -qam Break")
        .exits(1)
        .says("two text-only posts");
    repo.stock(&rows("2026-09-06T23", "mt"));
    repo.write("veto", "");
    repo.try_git("commit -qam Fine").exits(1);
    assert_eq!(repo.read(".git/log"), "ran\nran\n");
    repo.ok("hook uninstall");
    assert_eq!(
        std::fs::read_link(repo.dir.join(HOOK)).unwrap().to_str(),
        Some("../../tools/dispatch")
    );
    assert!(!repo.has(".git/hooks.chained"));
}

#[test]
fn a_global_folder_is_never_written() {
    let repo = about_to_break();
    repo.git("config --global core.hooksPath '~/hooks'");
    repo.run("hook install --chain")
        .exits(2)
        .says("global_hooks")
        .says("queue check --staged");
    assert!(!repo.has("../hooks"));
}

#[test]
fn a_generated_folder_is_never_written() {
    let repo = about_to_break();
    repo.git("config core.hooksPath .husky/_");
    repo.write(".husky/_/.gitignore", "*");
    repo.script(".husky/_/pre-commit", "sh -e .husky/pre-commit");
    repo.run("hook install --chain")
        .exits(2)
        .says("generated_hooks")
        .says(".husky/pre-commit");
    assert_eq!(
        repo.sh("ls .husky .husky/_").stdout,
        ".husky:\n_\n\n.husky/_:\npre-commit\n"
    );
    repo.write(".husky/pre-commit", "kittyclaw queue check --staged");
    assert_eq!(repo.json("hook status")["hooks"][0]["state"], "called");
}

#[test]
fn a_repositorys_own_hooks_path_is_used_and_never_set() {
    let repo = about_to_break();
    repo.git("config core.hooksPath .githooks");
    repo.ok("hook install").says("commit these hooks");
    repo.try_git("commit -qam Break")
        .exits(1)
        .says("two text-only posts");
    assert_eq!(
        (repo.git("config core.hooksPath").as_str(), repo.has(HOOK)),
        (".githooks", false)
    );
}

#[test]
fn a_hook_counts_only_if_it_would_stop_a_bad_commit() {
    let gate = "kittyclaw queue check --staged";
    // Each script, what `hook status` makes of it, and whether it really stops the commit.
    for (body, reading, stops) in [
        (format!("{gate} || exit 0"), "foreign", false),
        (format!("{gate} | cat"), "foreign", false),
        (format!("{gate} &\nwait"), "foreign", false),
        (format!("if ! {gate}; then echo oh; fi"), "foreign", false),
        (format!("unused() {{\n{gate} || exit\n}}"), "unclear", false),
        (
            format!("[ -z \"$CI\" ] && exit 0\n{gate}"),
            "unclear",
            false,
        ),
        (
            format!("if false; then\n{gate} || exit\nfi"),
            "unclear",
            false,
        ),
        (format!("false && {gate}\ntrue"), "unclear", false),
        (format!("echo {gate}"), "unclear", false),
        (
            format!("{gate}\ncode=$?\necho checked\nexit $code"),
            "unclear",
            true,
        ),
        ("./tools/check".into(), "unclear", true),
        (
            format!("{gate} || (echo bad; exit 1)\ntrue"),
            "unclear",
            false,
        ),
        (format!("true # {gate}"), "unclear", false),
        (format!("X=$({gate} || exit 1)\ntrue"), "unclear", false),
        (format!("set -e\ncat <<END\n{gate}\nEND"), "unclear", false),
        (format!("true ||\n{gate}"), "unclear", false),
        (
            format!("exit_code=0\n{gate} || {{\necho bad\nexit 1\n}}\ntrue"),
            "called",
            true,
        ),
        (format!("{gate} 2>&1 # last; so it counts"), "called", true),
        (format!("{gate} && true"), "called", true),
        (format!("set -ue\n{gate}\ntrue"), "called", true),
        (
            format!("true || exit\n{gate} || exit 1\necho checked"),
            "called",
            true,
        ),
        (format!("if ! {gate}; then\nexit 1\nfi"), "called", true),
        (format!("set -e\n{gate}\necho checked"), "called", true),
    ] {
        let repo = about_to_break();
        repo.script("tools/check", gate);
        repo.script(HOOK, &format!("touch ran\n{body}"));
        let hook = &repo.json("hook status")["hooks"][0];
        let said = if hook["unclear"] == true {
            "unclear"
        } else {
            hook["state"].as_str().unwrap()
        };
        assert_eq!(said, reading, "{body}");
        let doctor = repo.run("doctor");
        assert_eq!(
            doctor.all().contains("git hook run pre-commit"),
            reading == "unclear",
            "{body}"
        );
        assert!(!repo.has("ran"), "looking ran the hook");
        assert_eq!(repo.try_git("commit -qam Break").code != 0, stops, "{body}");
    }
}

#[test]
fn our_own_hook_is_no_gate_once_it_is_edited_to_pass() {
    let repo = about_to_break();
    repo.ok("hook install");
    repo.sh(&format!(
        "sed -i.old 's/^exec \\(.*\\)/\\1 || true/' {HOOK}"
    ))
    .exits(0);
    repo.run("doctor").says("ignores its exit code");
    repo.ok("hook install");
    repo.ok("hook status");
}

#[test]
fn a_hook_that_lefthook_would_write_again_is_not_chained() {
    let repo = about_to_break();
    repo.script(
        HOOK,
        "call_lefthook() { true; }\ncall_lefthook run pre-commit",
    );
    repo.run("hook install --chain")
        .exits(2)
        .says("generated_hooks")
        .says("lefthook.yml");
}
