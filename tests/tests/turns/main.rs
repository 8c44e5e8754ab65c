//! Turns from end to end: replies, receipts, tools, retries and restarts.

mod replies;
