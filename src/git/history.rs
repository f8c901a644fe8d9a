//! The commits that `git log -- PATH` lists, following renames.
//!
//! The walk follows git's rule. A commit that has the same entry at the path as one of its parents is not listed, and
//! only the first such parent is followed. Any other commit is listed, and all its parents are followed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};
use gix::bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::objects::{Commit, TreeEntry};
use super::{ObjectId, Objects, Repo};
use crate::error::{Context, Result};
use crate::sys::parallel;
use crate::time::Instant;

/// How many single-parent commits the walk reads ahead. They are read in batches of `PORTION`.
const READ_AHEAD: usize = 16_384;
const PORTION: usize = 1024;

/// A commit that changed the file, and the file's state after that commit.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(into = "SavedChange", try_from = "SavedChange")]
pub struct FileChange {
    pub commit: ObjectId,
    pub time: Instant,
    /// The file's entry after the commit; `None` if the commit deleted the file.
    pub entry: Option<TreeEntry>,
    /// The commit's parent and the file's entry in it. `None` unless there is exactly one parent, and it has the file.
    pub parent: Option<(ObjectId, TreeEntry)>,
}

/// A [`FileChange`] in the form that a cache stores: ids are in hexadecimal, and each entry includes its mode.
#[derive(Serialize, Deserialize)]
struct SavedChange(
    String,
    i64,
    Option<(u16, String)>,
    Option<(String, (u16, String))>,
);

impl From<FileChange> for SavedChange {
    fn from(change: FileChange) -> Self {
        let entry = |entry: TreeEntry| (entry.mode.value(), entry.id.to_string());
        let parent = change
            .parent
            .map(|(commit, there)| (commit.to_string(), entry(there)));
        Self(
            change.commit.to_string(),
            change.time.unix(),
            change.entry.map(entry),
            parent,
        )
    }
}

impl TryFrom<SavedChange> for FileChange {
    type Error = &'static str;

    fn try_from(
        SavedChange(commit, time, after, parent): SavedChange,
    ) -> Result<Self, Self::Error> {
        let id = |hex: String| hex.parse().map_err(|_| "not an id");
        let entry = |(mode, blob): (u16, _)| {
            Ok::<_, Self::Error>(TreeEntry {
                mode: u32::from(mode).try_into().map_err(|_| "not a mode")?,
                id: id(blob)?,
            })
        };
        Ok(Self {
            commit: id(commit)?,
            time: Instant::from_unix(time),
            entry: after.map(entry).transpose()?,
            parent: parent
                .map(|(commit, there)| Ok::<_, Self::Error>((id(commit)?, entry(there)?)))
                .transpose()?,
        })
    }
}

/// The commits that changed one file.
#[derive(Debug, Default)]
pub struct FileHistory {
    /// The changes, newest first, in git's order.
    pub changes: Vec<FileChange>,
    /// Whether the walk reached the boundary of a shallow clone.
    pub truncated: bool,
    /// Whether the walk reached `stop_at` without forking, so that the remaining changes are that commit's history.
    pub stopped: bool,
}

/// A commit, and the index in `Walk::names` of the file's name in that commit.
type Place = (ObjectId, usize);

struct Visit {
    commit: Commit,
    entry: Option<TreeEntry>,
}

struct Walk {
    commits: Commits,
    readers: Vec<Objects>,
    names: Vec<BString>,
    /// The commits that have been read, but not yet visited.
    ahead: HashMap<Place, Visit>,
    /// The name index, root tree and file entry of each commit that has been reached.
    reached: HashMap<ObjectId, (usize, ObjectId, Option<TreeEntry>)>,
}

struct Commits {
    graph: Option<gix::commitgraph::Graph>,
    /// The commit-graph position of the last commit's first parent, which is nearly always requested next.
    parent: Option<gix::commitgraph::Position>,
    objects: Objects,
}

impl Repo {
    /// Whether a commit's id alone determines its history. This holds unless commits are missing or replaced.
    pub fn has_fixed_history(&self) -> bool {
        self.shallow_boundary().is_empty() && !self.has_replacements()
    }

    fn has_replacements(&self) -> bool {
        self.gix.objects.store_ref().replacements().next().is_some()
    }

    /// The newest `most` changes to a file or folder. The walk may end early at `stop_at`, a commit whose history the
    /// caller already knows. `progress` is called for each commit visited.
    pub fn file_history(
        &self,
        tip: ObjectId,
        path: &str,
        most: usize,
        mut stop_at: Option<ObjectId>,
        progress: impl Fn(),
    ) -> Result<FileHistory> {
        let boundary: HashSet<_> = self.shallow_boundary().into_iter().collect();
        // The commit-graph ignores `git replace`, so it is not used if any commit is replaced.
        let replaced = self.has_replacements();
        let graph = if replaced {
            None
        } else {
            self.gix.commit_graph_if_enabled().ok().flatten()
        };
        let mut walk = Walk {
            commits: Commits {
                graph,
                parent: None,
                objects: self.objects(),
            },
            readers: (0..parallel::MOST_THREADS)
                .map(|_| self.objects())
                .collect(),
            names: vec![path.into()],
            ahead: HashMap::default(),
            reached: HashMap::default(),
        };
        let ends: HashSet<_> = boundary.iter().copied().chain(stop_at).collect();
        let mut history = FileHistory::default();
        // The queue yields the newest commit first, and breaks ties by order of arrival, as git does.
        let mut queue = BinaryHeap::new();
        let mut follow = vec![(tip, 0)];
        loop {
            // A walk that has forked cannot stop early, since its order depends on both branches.
            if follow.len() != 1 {
                stop_at = None;
            }
            if stop_at.is_some_and(|known| follow == [(known, 0)]) {
                return Ok(FileHistory {
                    stopped: true,
                    ..history
                });
            }
            for place in follow.drain(..) {
                if !walk.reached.contains_key(&place.0) {
                    let (tree, entry) = walk.look(place, &ends)?;
                    walk.reached.insert(place.0, (place.1, tree, entry));
                    queue.push((
                        walk.ahead[&place].commit.time,
                        Reverse(walk.reached.len()),
                        place,
                    ));
                }
            }
            if history.changes.len() >= most {
                return Ok(history);
            }
            let Some((time, _, place @ (id, name))) = queue.pop() else {
                return Ok(history);
            };
            progress();
            let node = walk
                .ahead
                .remove(&place)
                .expect("a queued commit has been read");
            if boundary.contains(&id) {
                history.truncated = true;
                continue;
            }
            let mut parents = Vec::new();
            for parent in &node.commit.parents {
                let (tree, entry) = walk.look((*parent, name), &ends)?;
                if entry == node.entry {
                    follow.push((*parent, name));
                    break;
                }
                parents.push((*parent, tree, entry));
            }
            if !follow.is_empty() || parents.is_empty() && node.entry.is_none() {
                continue;
            }
            let parent = match parents[..] {
                [(parent, _, Some(entry))] => Some((parent, entry)),
                _ => None,
            };
            history.changes.push(FileChange {
                commit: id,
                time,
                entry: node.entry,
                parent,
            });
            for (parent, tree, entry) in parents {
                let renamed = if entry.is_none() {
                    walk.former_name(&node, name, tree)?
                } else {
                    None
                };
                follow.push((parent, renamed.unwrap_or(name)));
            }
        }
    }
}

impl Walk {
    /// A commit's tree, and its entry for the file.
    fn look(
        &mut self,
        place: Place,
        ends: &HashSet<ObjectId>,
    ) -> Result<(ObjectId, Option<TreeEntry>)> {
        if let Some(&(_, tree, entry)) = self
            .reached
            .get(&place.0)
            .filter(|(name, ..)| *name == place.1)
        {
            return Ok((tree, entry));
        }
        if !self.ahead.contains_key(&place) {
            self.read_ahead(place, ends)?;
        }
        let node = &self.ahead[&place];
        Ok((node.commit.tree, node.entry))
    }

    /// Reads a commit and the linear history behind it, stopping at any of `ends`. The walk never prunes a linear
    /// history part-way, so its trees can be read in parallel.
    fn read_ahead(&mut self, (start, name): Place, ends: &HashSet<ObjectId>) -> Result<()> {
        let Self {
            commits,
            readers,
            names,
            ahead,
            reached,
        } = self;
        let mut read = Vec::new();
        let mut next = Some(start);
        let portions = std::iter::from_fn(|| {
            let mut portion = Vec::new();
            while let Some(id) = next.take() {
                let commit = match commits.get(id) {
                    Ok(commit) => commit,
                    Err(error) => return Some(Err(error)),
                };
                if let ([parent], false) = (&commit.parents[..], ends.contains(&id)) {
                    next = Some(*parent).filter(|id| {
                        !reached.contains_key(id) && !ahead.contains_key(&(*id, name))
                    });
                }
                portion.push((id, commit));
                if portion.len() == PORTION {
                    break;
                }
            }
            (!portion.is_empty()).then_some(Ok(portion))
        });
        let path = names[name].as_bstr();
        let find_entries =
            |objects: &mut Objects, portion: Vec<(ObjectId, Commit)>| -> Result<Vec<_>> {
                let node = |(id, commit): (_, Commit)| {
                    Ok((
                        (id, name),
                        Visit {
                            entry: objects.entry(commit.tree, path)?,
                            commit,
                        },
                    ))
                };
                portion.into_iter().map(node).collect()
            };
        parallel::pipeline(
            readers,
            portions.take(READ_AHEAD / PORTION),
            find_entries,
            |nodes| {
                read.append(nodes);
                Ok(())
            },
        )?;
        ahead.extend(read);
        Ok(())
    }

    /// Detects a rename, for a parent that lacks the file. The former path is that of a removed file with the same
    /// content, or else with the same file name. Returns the path's index in `names`.
    fn former_name(
        &mut self,
        node: &Visit,
        name: usize,
        parent_tree: ObjectId,
    ) -> Result<Option<usize>> {
        let removed = self
            .commits
            .objects
            .removed(parent_tree, Some(node.commit.tree))?;
        let file_name = |path: &BStr| path.rsplit_str("/").next().map(<[u8]>::to_vec);
        // All empty files have the same content, so a match between two of them is no evidence of a rename.
        let content = node
            .entry
            .map(|entry| entry.id)
            .filter(|id| !id.is_empty_blob());
        let former = (removed.iter().find(|(_, entry)| Some(entry.id) == content)).or_else(|| {
            removed
                .iter()
                .find(|(path, _)| file_name(path.as_ref()) == file_name(self.names[name].as_ref()))
        });
        Ok(former.map(|(path, _)| {
            self.names
                .iter()
                .position(|known| known == path)
                .unwrap_or_else(|| {
                    self.names.push(path.clone());
                    self.names.len() - 1
                })
        }))
    }
}

impl Commits {
    fn get(&mut self, id: ObjectId) -> Result<Commit> {
        let Some(graph) = &self.graph else {
            return self.objects.commit(id);
        };
        let position = self
            .parent
            .filter(|position| graph.id_at(*position) == id)
            .or_else(|| graph.lookup(id));
        let Some(commit) = position.map(|position| graph.commit_at(position)) else {
            return self.objects.commit(id);
        };
        self.parent = commit.parent1().ok().flatten();
        let parents = commit
            .iter_parents()
            .map(|parent| parent.map(|position| graph.id_at(position).to_owned()));
        let time = Instant::from_unix(commit.committer_timestamp().cast_signed());
        Ok(Commit {
            // The commit-graph has no author's time, and a file's history does not go by it.
            authored: time,
            tree: commit.root_tree_id().to_owned(),
            parents: parents
                .collect::<Result<_, _>>()
                .context(|| "cannot read git's commit-graph")?,
            time,
        })
    }
}
