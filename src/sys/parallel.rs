//! Work spread over the cores, with results in order.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread;

use crate::error::Result;

/// The most worker threads. Each thread adds to the memory in use, and the reader cannot keep more than a few busy.
pub const MOST_THREADS: usize = 4;
/// How many jobs each thread may have that are not yet consumed.
const DEPTH: usize = 3;

/// Runs `work` on each job, and lends the results to `consume` in the jobs' order. Each thread has exclusive use of one
/// of `workers`. Only a few jobs are in flight at once.
///
/// A consumed result is sent back with the next job, to be dropped by the thread that made it. Freeing memory from
/// another thread is much slower.
pub fn pipeline<W: Send, J: Send, R: Send>(
    workers: &mut [W],
    mut jobs: impl Iterator<Item = Result<J>>,
    work: impl Fn(&mut W, J) -> Result<R> + Sync,
    mut consume: impl FnMut(&mut R) -> Result<()>,
) -> Result<()> {
    let Some(first) = jobs.next() else {
        return Ok(());
    };
    let Some(second) = jobs.next() else {
        return consume(&mut work(&mut workers[0], first?)?);
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let work = &work;
        let lanes: Vec<_> = (workers.iter_mut().take(cores))
            .map(|worker| {
                let (send_job, jobs) = mpsc::channel::<(J, Option<R>)>();
                let (send_result, results) = mpsc::channel();
                scope.spawn(move || {
                    jobs.iter().try_for_each(|(job, spent)| {
                        drop(spent);
                        send_result.send(work(worker, job)).ok()
                    })
                });
                (send_job, results)
            })
            .collect();
        let mut finish = |results: &mpsc::Receiver<Result<R>>| {
            let mut result = results.recv().expect("workers answer every job")?;
            consume(&mut result).map(|()| result)
        };
        let mut in_flight = VecDeque::new();
        for (job, (send_job, results)) in [first, second]
            .into_iter()
            .chain(jobs)
            .zip(lanes.iter().cycle())
        {
            // Jobs are assigned round-robin, so when all lanes are full the oldest job belongs to this lane.
            let is_full = in_flight.len() == DEPTH * lanes.len();
            let oldest = in_flight.pop_front_if(|_| is_full);
            let spent = oldest.map(&mut finish).transpose()?;
            send_job
                .send((job?, spent))
                .expect("workers outlive their lanes");
            in_flight.push_back(results);
        }
        in_flight
            .into_iter()
            .try_for_each(|results| finish(results).map(drop))
    })
}
