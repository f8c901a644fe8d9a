//! The operating system: files, locks, processes, threads and HTTP.

pub mod digest;
pub mod disk;
#[cfg(test)]
pub mod faults;
pub mod http;
pub mod json;
pub mod limit;
pub mod lock;
pub mod parallel;

pub mod path;
pub mod process;
mod proxy;
pub mod rows;
pub mod script;
pub mod secrets;
pub mod sharing;
pub mod ssh;
pub mod table;
pub mod terminal;
pub mod text;

/// An environment variable, where an empty value counts as unset.
pub fn env(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// As [`env()`], for a value that is text.
pub fn env_text(name: &str) -> Option<String> {
    env(name).map(|value| value.to_string_lossy().into_owned())
}

/// The value of a variable that must be set. The error names only the variable.
pub fn required_env(name: &str) -> Result<String, String> {
    env_text(name).ok_or_else(|| format!("the environment variable {name} is not set"))
}

/// Whether this process runs in a CI job.
pub fn is_on_ci() -> bool {
    const MARKS: [&str; 7] = [
        "CI",
        "GITHUB_ACTIONS",
        "GITLAB_CI",
        "TF_BUILD",
        "JENKINS_URL",
        "TEAMCITY_VERSION",
        "CODEBUILD_BUILD_ID",
    ];
    let mut values = MARKS.into_iter().filter_map(env_text);
    values.any(|value| !value.eq_ignore_ascii_case("false") && value != "0")
}
