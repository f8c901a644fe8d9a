//! The first page of help, which groups the commands by job.

use clap::Command;

/// Each heading, and the commands under it.
const GROUPS: [(&str, &[&str]); 4] = [
    (
        "Record and watch",
        &[
            "init", "receipt", "watchdog", "status", "incident", "timeline", "notify", "report",
            "metrics",
        ],
    ),
    (
        "Deploy",
        &[
            "run", "log", "live", "changes", "rollback", "retry", "freeze", "unfreeze", "seal",
            "unseal", "stats", "deps",
        ],
    ),
    ("The post queue", &["queue", "hook"]),
    (
        "Upkeep",
        &["doctor", "config", "journal", "completions", "man"],
    ),
];

/// `root` with its commands listed under headings, which clap has only for flags.
pub fn grouped(root: Command) -> Command {
    let heading = *root.get_styles().get_header();
    let literal = *root.get_styles().get_literal();
    let mut list = String::new();
    for (title, names) in GROUPS {
        list += &format!("{heading}{title}:{heading:#}\n");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            list += &format!("  {literal}{:12}{literal:#} {about}\n", command.get_name());
        }
        list += "\n";
    }
    root.help_template(format!("{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{list}{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_one_group() {
        let root = crate::cli::Cli::command();
        let mut shown = Vec::from_iter(
            root.get_subcommands()
                .filter(|it| !it.is_hide_set())
                .map(|it| it.get_name()),
        );
        let mut grouped = super::GROUPS.map(|(_, names)| names).concat();
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(shown, grouped);
    }
}
