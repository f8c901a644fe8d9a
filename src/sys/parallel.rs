//! Work spread over the cores, with results in order.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread;

use crate::error::Result;

/// Memory in flight grows with each thread, and the reader cannot feed more than a few.
pub const MOST_THREADS: usize = 4;

/// Runs `work` on each job, and hands the results to `consume` in the jobs' order. Each thread has
/// one of `workers` to itself. Only a few jobs are in flight at once.
pub fn pipeline<W: Send, J: Send, R: Send>(
    workers: &mut [W],
    mut jobs: impl Iterator<Item = Result<J>>,
    work: impl Fn(&mut W, J) -> R + Sync,
    mut consume: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let Some(first) = jobs.next() else {
        return Ok(());
    };
    let Some(second) = jobs.next() else {
        return consume(work(&mut workers[0], first?));
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let work = &work;
        let lanes: Vec<_> = (workers.iter_mut().take(cores))
            .map(|worker| {
                let (send_job, jobs) = mpsc::channel();
                let (send_result, results) = mpsc::channel();
                scope.spawn(move || {
                    jobs.iter()
                        .try_for_each(|job| send_result.send(work(worker, job)).ok())
                });
                (send_job, results)
            })
            .collect();
        let mut finish = |results: &mpsc::Receiver<R>| {
            consume(results.recv().expect("workers answer every job"))
        };
        let mut in_flight = VecDeque::new();
        for (job, (send_job, results)) in [first, second]
            .into_iter()
            .chain(jobs)
            .zip(lanes.iter().cycle())
        {
            send_job.send(job?).expect("workers outlive their lanes");
            in_flight.push_back(results);
            if in_flight.len() > 3 * lanes.len() {
                in_flight.pop_front().map_or(Ok(()), &mut finish)?;
            }
        }
        in_flight.into_iter().try_for_each(finish)
    })
}
