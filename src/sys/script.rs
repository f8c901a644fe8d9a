//! Diagnosing why a script cannot start. The system reports the script as "not found" when its interpreter is missing.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The most bytes of a `#!` line that Linux reads.
const LONGEST_LINE: u64 = 256;

/// Fails, and names the cause, if the command is a script whose `#!` line cannot work.
pub fn check(command: &Command) -> io::Result<()> {
    let line = locate(command).and_then(|path| first_line(&path));
    match line.as_deref().and_then(|line| fault(line, Path::exists)) {
        Some(cause) => Err(io::Error::new(ErrorKind::NotFound, cause)),
        None => Ok(()),
    }
}

fn locate(command: &Command) -> Option<PathBuf> {
    let program = Path::new(command.get_program());
    if program.components().count() > 1 {
        return Some(program.into()).filter(|path: &PathBuf| path.is_file());
    }
    std::env::split_paths(&super::env("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| super::path::is_executable(path))
}

fn first_line(path: &Path) -> Option<String> {
    let mut line = String::new();
    BufReader::new(File::open(path).ok()?.take(LONGEST_LINE))
        .read_line(&mut line)
        .ok()?;
    Some(line)
}

fn fault(line: &str, exists: impl Fn(&Path) -> bool) -> Option<String> {
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    let interpreter = Path::new(words.next()?);
    let name = interpreter.file_name().and_then(OsStr::to_str)?;
    // Some interpreters, such as perl, tolerate a carriage return that follows an option.
    let is_strict = match words.next() {
        None => !line.ends_with(" \r\n"),
        Some(word) => name == "env" && !word.starts_with('-'),
    };
    if line.ends_with("\r\n") && (is_strict || name.ends_with("sh")) {
        return Some("it has Windows line ends (CRLF); save it with LF, and keep it so with `eol=lf` in .gitattributes".into());
    }
    (interpreter.is_absolute() && !exists(interpreter)).then(|| {
        format!(
            "its first line names the interpreter {}, which does not exist",
            interpreter.display()
        )
    })
}
