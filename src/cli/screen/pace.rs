//! The demo's pace. The built-in investigator finishes in milliseconds, so its words are streamed and its
//! events shown one by one. The run itself is held back to match, and so can be paused and steered.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::tui::beat;
use cairn_context::Window;
use cairn_model::{Model, ModelError, Observer, Progress, Reply};
use cairn_session::{Event, Update};

const BEFORE_A_REPLY: Duration = Duration::from_millis(300);
const A_WORD: Duration = Duration::from_millis(30);

#[derive(Debug, Clone)]
pub struct Pace {
    speed: f64,
    /// Held while updates wait to be shown.
    showing: Arc<Mutex<()>>,
}

struct Paced {
    model: Box<dyn Model>,
    pace: Pace,
}

impl Pace {
    pub fn new(speed: f64) -> Self {
        Self { speed, showing: Arc::default() }
    }

    pub fn model(&self, model: Box<dyn Model>) -> Box<dyn Model> {
        Box::new(Paced { model, pace: self.clone() })
    }

    /// The same updates, each after its delay.
    pub fn updates(&self, mut updates: UnboundedReceiver<Update>) -> UnboundedReceiver<Update> {
        let (pace, (sender, paced)) = (self.clone(), unbounded_channel());
        tokio::spawn(async move {
            while let Some(first) = updates.recv().await {
                let _showing = pace.showing.lock().await;
                for update in
                    [first].into_iter().chain(std::iter::from_fn(|| updates.try_recv().ok()))
                {
                    match &update {
                        // A reply was streamed already, and an interrupt is answered at once.
                        Update::Recorded(entry) if !matches!(entry.event, Event::Replied(_)) => {
                            pace.wait(beat(&entry.event)).await;
                        }
                        _ => {}
                    }
                    sender.send(update).ok()?;
                }
            }
            Some(())
        });
        paced
    }

    async fn wait(&self, time: Duration) {
        tokio::time::sleep(time.div_f64(self.speed)).await;
    }
}

#[async_trait]
impl Model for Paced {
    async fn reply(&self, window: &Window, progress: &Observer<'_>) -> Result<Reply, ModelError> {
        let reply = self.model.reply(window, &|_| {}).await?;
        self.pace.wait(A_WORD).await;
        drop(self.pace.showing.lock().await);
        self.pace.wait(BEFORE_A_REPLY).await;
        for word in reply.text.split_inclusive(' ') {
            progress(Progress::Text(word.to_owned()));
            self.pace.wait(A_WORD).await;
        }
        Ok(reply)
    }
}
