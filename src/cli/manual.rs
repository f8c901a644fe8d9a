//! `kittyclaw completions|man`, both made from the definitions that parse the arguments.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit, Ui};
use crate::error::{Context, Result};
use crate::sys::terminal::Text;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw completions bash > kittyclaw.bash")]
pub struct CompletionsArgs {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kittyclaw man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// The folder to write them to
    dir: PathBuf,
}

impl CompletionsArgs {
    pub fn run(self, ui: Ui) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "kittyclaw", &mut script);
        ui.raw(&script).map(|()| Exit::OK)
    }
}

impl ManArgs {
    pub fn run(self, ui: Ui) -> Result<Exit> {
        let dir = self.dir.to_string_lossy();
        let written = std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.dir));
        written.context(|| format!("cannot write man pages to {dir}"))?;
        ui.confirm(&serde_json::json!({ "output": dir }), || {
            Text::of(format!("wrote the man pages to {dir}"))
        });
        Ok(Exit::OK)
    }
}

#[cfg(test)]
mod tests {
    use clap::{Command, Parser};

    use super::*;

    fn all(command: &Command) -> Vec<&Command> {
        let shown = command
            .get_subcommands()
            .filter(|sub| !sub.is_hide_set() && sub.get_name() != "help");
        [command].into_iter().chain(shown.flat_map(all)).collect()
    }

    fn built() -> Command {
        let mut root = Cli::command();
        root.build();
        root
    }

    fn examples(command: &Command) -> Vec<String> {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        help.lines()
            .filter_map(|line| line.strip_prefix("  "))
            .map(String::from)
            .collect()
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        for command in all(&built()) {
            assert!(
                !examples(command).is_empty(),
                "{:?} has no example",
                command.get_bin_name()
            );
            for example in examples(command) {
                let words = shlex::split(example.split(" > ").next().unwrap()).unwrap();
                assert!(
                    words.iter().any(|word| word == command.get_name()),
                    "{example}"
                );
                assert!(Cli::try_parse_from(words).is_ok(), "{example}");
            }
        }
    }

    /// The commands in the string literals of a file of source, less their first word.
    fn advised_in(source: &str) -> Vec<String> {
        let source = source.split("#[cfg(test)]").next().unwrap();
        let code = source
            .lines()
            .filter(|line| !line.trim_start().starts_with("//") && !line.contains("Example"));
        let command = regex_lite::Regex::new(r#"(?:`|: |")kittyclaw ([a-z][^`";|]*)"#).unwrap();
        code.flat_map(|line| command.captures_iter(line))
            .map(|found| found[1].to_owned())
            .collect()
    }

    /// Whether a command parses, with some value or flag in each of its `{…}`.
    fn can_be_filled_in(command: &str) -> bool {
        let Some((before, (_, after))) = command
            .split_once('{')
            .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        else {
            let command = command.replace("$?", "0");
            let words = shlex::split(&format!("kittyclaw {command}")).unwrap_or_default();
            return Cli::try_parse_from(words)
                .err()
                .is_none_or(|it| it.kind() == clap::error::ErrorKind::DisplayHelp);
        };
        ["", "1", "1h", "success", "lag", " --channel x"]
            .iter()
            .any(|value| can_be_filled_in(&format!("{before}{value}{after}")))
    }

    #[test]
    fn every_command_that_a_message_gives_is_whole() {
        let groups = Vec::from_iter(built().get_subcommands().map(|it| it.get_name().to_owned()));
        let mut folders = vec![std::path::PathBuf::from(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/src"
        ))];
        let mut commands = Vec::new();
        while let Some(folder) = folders.pop() {
            for path in std::fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                if path.is_dir() {
                    folders.push(path);
                } else {
                    commands.extend(advised_in(&std::fs::read_to_string(path).unwrap()));
                }
            }
        }
        commands.retain(|command| {
            groups
                .iter()
                .any(|group| command.split([' ', '{']).next() == Some(group))
        });
        // The first line of a notice, "kittyclaw incident ID, open since …", is no command.
        commands.retain(|command| !command.contains(", "));
        assert!(commands.len() > 50, "{commands:#?}");
        commands.retain(|command| !can_be_filled_in(command));
        assert_eq!(commands, [""; 0]);
    }

    fn flags(command: &Command, inherited: bool) -> String {
        let shown = command
            .get_arguments()
            .filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
        let row = |arg: &clap::Arg| {
            let choices: Vec<_> = arg
                .get_possible_values()
                .iter()
                .map(|value| value.get_name().to_owned())
                .collect();
            let choices =
                (!choices.is_empty()).then(|| format!(" (one of {})", choices.join(", ")));
            let default = if arg.get_action().takes_values() {
                arg.get_default_values().first()
            } else {
                None
            };
            let default = default.map(|value| format!(" [default: {}]", value.display()));
            let meaning = format!(
                "{}{}{}",
                arg.get_help().unwrap(),
                choices.unwrap_or_default(),
                default.unwrap_or_default()
            );
            format!(
                "| `{}` | {meaning} |\n",
                arg.to_string().replace('|', "\\|")
            )
        };
        let rows: String = shown
            .filter(|arg| inherited || !arg.is_global_set())
            .map(row)
            .collect();
        if rows.is_empty() {
            rows
        } else {
            format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
        }
    }

    /// `UPDATE_DOCS=1 cargo test` rewrites the page.
    #[test]
    fn the_reference_page_is_current() {
        let root = built();
        let mut page = String::from(
            "# Commands\n\nMade from `--help` by `UPDATE_DOCS=1 cargo test`. JSON keys and exit codes are in [scripting.md](scripting.md).\n",
        );
        page += &format!("\n## Every command\n{}", flags(&root, true));
        let queue = root.find_subcommand("queue").unwrap();
        let own = |row: &&str| !flags(&root, true).contains(*row) || !row.starts_with("| `");
        page += &format!(
            "\n## Every `queue` command\n{}",
            flags(queue, true)
                .split_inclusive('\n')
                .filter(own)
                .collect::<String>()
        );
        for command in all(&root)
            .into_iter()
            .filter(|command| !command.has_subcommands())
        {
            let name = command
                .get_bin_name()
                .unwrap()
                .trim_start_matches("kittyclaw ");
            let about = command
                .get_long_about()
                .or(command.get_about())
                .unwrap()
                .to_string()
                .replacen("\n\n", ".\n\n", 1);
            let examples = examples(command).join("\n");
            page += &format!(
                "\n## {name}\n\n{}.\n{}\n```sh\n{examples}\n```\n",
                about.trim_end_matches('.'),
                flags(command, false)
            );
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
        if crate::sys::env("UPDATE_DOCS").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == page,
            "run `UPDATE_DOCS=1 cargo test`"
        );
    }
}
