//! Work that is done on any core, and taken in order.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

/// `work` for each item, on up to `most_threads` cores: few, where each needs much memory.
pub fn each<T: Send, S: Send>(
    items: Vec<T>,
    most_threads: usize,
    work: impl Fn(T) -> S + Sync,
    merge: impl FnMut(S) + Send,
) {
    let threads = items.len().min(most_threads);
    let (items, order) = (Mutex::new(items.into_iter().enumerate()), Order::new(threads, merge));
    let take = || items.lock().ok()?.next();
    order.run(threads, || {
        while let Some((number, item)) = take() {
            order.deliver(number, work(item));
        }
    });
}

/// Hands results to `merge` in the order of their numbers, whichever finishes first.
pub struct Order<S, M> {
    queue: Mutex<Queue<S, M>>,
    moved: Condvar,
    /// How many finished results may wait for an earlier one.
    most_waiting: usize,
}

struct Queue<S, M> {
    waiting: BTreeMap<usize, S>,
    due: usize,
    /// The thread that has taken it merges, while the others work on.
    merge: Option<M>,
    abandoned: bool,
}

impl<S: Send, M: FnMut(S) + Send> Order<S, M> {
    pub fn new(most_waiting: usize, merge: M) -> Self {
        let queue =
            Queue { waiting: BTreeMap::new(), due: 0, merge: Some(merge), abandoned: false };
        Self { queue: Mutex::new(queue), moved: Condvar::new(), most_waiting }
    }

    /// Runs `work` on a thread for each core, up to `most_threads`.
    pub fn run(&self, most_threads: usize, work: impl Fn() + Sync) {
        let work = || {
            let _stop = StopOnPanic(self);
            work();
        };
        let threads = match most_threads {
            ..2 => 1,
            most => thread::available_parallelism().map_or(1, usize::from).min(most),
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // Where no thread can be started, this one does all the work.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
    }

    pub fn deliver(&self, number: usize, result: S) {
        let Ok(queue) = self.queue.lock() else { return };
        let early =
            |queue: &mut Queue<S, M>| number > queue.due + self.most_waiting && !queue.abandoned;
        let Ok(mut queue) = self.moved.wait_while(queue, early) else { return };
        if queue.abandoned {
            return;
        }
        queue.waiting.insert(number, result);
        let Some(mut merge) = queue.merge.take() else { return };
        while let Some(result) = queue.take_due() {
            drop(queue);
            merge(result);
            queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
            queue.due += 1;
            self.moved.notify_all();
        }
        queue.merge = Some(merge);
    }
}

impl<S, M> Queue<S, M> {
    fn take_due(&mut self) -> Option<S> {
        self.waiting.remove(&self.due)
    }
}

/// Keeps the other threads from waiting for ever for a result whose thread has panicked.
struct StopOnPanic<'a, S, M>(&'a Order<S, M>);

impl<S, M> Drop for StopOnPanic<'_, S, M> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.queue.lock().unwrap_or_else(PoisonError::into_inner).abandoned = true;
            self.0.moved.notify_all();
        }
    }
}
