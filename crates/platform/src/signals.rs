//! The signals that ask cairn to end.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC, CtrlClose, ctrl_c, ctrl_close};

/// Installs the handlers at once. The future is ready when one of the [`Endings`] arrives.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut endings = Endings::listen()?;
    Ok(async move { endings.next().await })
}

/// Ctrl+C, SIGTERM, and the loss of the terminal.
pub struct Endings {
    #[cfg(unix)]
    interrupt: Signal,
    #[cfg(unix)]
    others: Vec<Signal>,
    #[cfg(windows)]
    interrupt: CtrlC,
    #[cfg(windows)]
    others: Vec<CtrlClose>,
}

impl Endings {
    #[cfg(unix)]
    fn listen() -> io::Result<Self> {
        let others = vec![signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, others })
    }

    #[cfg(windows)]
    fn listen() -> io::Result<Self> {
        Ok(Self { interrupt: ctrl_c()?, others: vec![ctrl_close()?] })
    }

    /// Takes SIGQUIT too, which would otherwise leave the terminal in raw mode.
    pub fn listen_on_screen() -> io::Result<Self> {
        #[cfg_attr(windows, expect(unused_mut))]
        let mut endings = Self::listen()?;
        #[cfg(unix)]
        endings.others.push(signal(SignalKind::quit())?);
        Ok(endings)
    }

    pub async fn next(&mut self) {
        let others = self.others.iter_mut().map(|other| Box::pin(other.recv()));
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = futures::future::select_all(others) => {}
        }
    }

    /// Ctrl+C in a pager reaches this process too, and is meant for the pager alone.
    pub fn forget_interrupt(&mut self) {
        futures::FutureExt::now_or_never(self.interrupt.recv());
    }
}
