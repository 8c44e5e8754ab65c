//! The paused clock jumps ahead whenever every task waits, so work on other threads is waited for by blocking.

use std::future::{pending, ready};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use agent_core::model::*;
use agent_core::store::*;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::runtime::{Builder, Handle};

const SUMMARY_TIME: Duration = Duration::from_secs(45);

pub struct LockstepStore(pub SqliteStore);

/// Makes its requests on a runtime with a real clock.
pub struct LockstepModel<M>(M, Handle);

struct LockstepConversation(Box<dyn Conversation>, Handle);

impl<M> LockstepModel<M> {
    pub fn new(model: M) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(pending::<()>()));
        Self(model, handle)
    }
}

impl<M: Model> Model for LockstepModel<M> {
    fn info(&self) -> ModelInfo {
        self.0.info()
    }

    fn open(&self, prompt: &Prompt) -> Box<dyn Conversation> {
        Box::new(LockstepConversation(self.0.open(prompt), self.1.clone()))
    }

    fn complete(&self, prompt: &Prompt, text: &str) -> BoxFuture<'static, Result<Completion, ModelError>> {
        let completion = wait(self.1.spawn(self.0.complete(prompt, text))).unwrap();
        Box::pin(async {
            tokio::time::sleep(SUMMARY_TIME).await;
            completion
        })
    }
}

impl Conversation for LockstepConversation {
    fn push(&mut self, entry: &Entry) {
        self.0.push(entry);
    }

    fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        stream::iter(wait(self.1.spawn(self.0.respond().collect::<Vec<_>>())).unwrap()).boxed()
    }
}

macro_rules! in_lockstep {
    ($($method:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {
        impl Store for LockstepStore {
            $(fn $method(&self, $($argument: $kind),*) -> Stored<$output> {
                Box::pin(ready(wait(self.0.$method($($argument),*))))
            })*
        }
    };
}

in_lockstep! {
    commit(writes: Vec<Write>) -> Vec<Option<MessageId>>;
    message(id: MessageId) -> Option<String>;
    inbox(agent: &str, after: MessageId) -> Vec<InboxRow>;
    history(agent: &str) -> Vec<String>;
    index(words: fn(&str) -> String) -> bool;
    recall(agent: &str, what: Recall, limit: u32) -> Vec<Recalled>;
    state(owner: &str) -> Vec<(String, String)>;
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = std::pin::pin!(tokio::task::unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
