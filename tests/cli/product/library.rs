//! The library, used without the binary.

use std::sync::Arc;

use kittyclaw::error::Error;
use kittyclaw::overview::status as overview;
use kittyclaw::workspace::{Listener, Options, Workspace, journal};

use crate::support::Repo;

struct Strict;

impl Listener for Strict {
    fn warn(&self, warning: &Error) {
        panic!("{warning}");
    }

    fn note(&self, _: &str) {}
}

#[test]
fn each_thread_can_work_on_a_repository_of_its_own() {
    let open = |name| {
        let repo = Repo::configured(&format!("[channel.{name}]"));
        (
            Workspace::open(&repo.dir, Options::default(), Arc::new(Strict)).unwrap(),
            repo,
            name,
        )
    };
    std::thread::scope(|scope| {
        for (workspace, repo, name) in ["a", "b"].map(open) {
            scope.spawn(move || {
                let repo = repo;
                assert!(journal::path(&workspace).starts_with(&repo.dir));
                assert_eq!(
                    overview::overview(&workspace, None).unwrap().channels[0].name,
                    *name
                );
            });
        }
    });
}
