//! Streams the text of a channel_publish call while the model is still writing it
