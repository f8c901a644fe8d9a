//! Where a repository is kept on its host.

use gix::remote::Direction;
use gix::url::Scheme;

use super::Repo;

impl Repo {
    /// The path in the default remote's URL: first as the URL is written, and then as `insteadOf` rewrites it. A remote
    /// that is a local folder has none.
    pub fn remote_paths(&self) -> Vec<String> {
        let Some(name) = self.default_remote() else {
            return Vec::new();
        };
        let remotes = [
            self.gix.try_find_remote_without_url_rewrite(name.as_str()),
            self.gix.try_find_remote(name.as_str()),
        ];
        remotes
            .into_iter()
            .filter_map(|remote| remote?.ok()?.url(Direction::Fetch).cloned())
            .filter(|url| url.scheme != Scheme::File)
            .map(|url| url.path.to_string())
            .collect()
    }
}
