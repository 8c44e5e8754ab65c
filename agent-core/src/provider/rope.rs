//! Bytes that many owners extend in different ways, without copying what they have in common.

use std::mem;
use std::ops::Range;

use bytes::Bytes;
use rpds::VectorSync;

/// A clone copies less than this. Smaller chunks would cost more to list and to send.
const CHUNK_BYTES: usize = 4096;

/// A sequence of bytes that is cheap to clone.
#[derive(Clone, Default)]
pub(super) struct Rope {
    chunks: VectorSync<Bytes>,
    /// What follows the chunks, and is too short to be one.
    tail: Vec<u8>,
    len: usize,
}

/// Other bytes for a range of a rope.
#[derive(Clone)]
pub(super) struct Edit {
    pub range: Range<usize>,
    pub replacement: Bytes,
}

impl Rope {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        if self.tail.len() + bytes.len() >= CHUNK_BYTES && !self.tail.is_empty() {
            self.chunks.push_back_mut(mem::take(&mut self.tail).into_boxed_slice().into());
        }
        // A long piece has a chunk to itself, so that an edit that removes it also frees it.
        if bytes.len() >= CHUNK_BYTES {
            self.chunks.push_back_mut(Bytes::copy_from_slice(bytes));
        } else {
            self.tail.extend_from_slice(bytes);
        }
    }

    /// `edits` are in order, and do not overlap.
    pub fn edit(&mut self, edits: &[Edit]) {
        let chunks = mem::take(self).into_chunks(edits);
        self.len = chunks.iter().map(Bytes::len).sum();
        self.chunks = chunks.into_iter().collect();
    }

    /// All the bytes, with `edits` made. They are in order, and do not overlap.
    pub fn into_chunks(self, edits: &[Edit]) -> Vec<Bytes> {
        let mut source = self.chunks.iter().cloned().chain([self.tail.into()]);
        let mut current = Bytes::new();
        let mut position = 0;
        let mut take_until = |end: usize| {
            let mut taken = Vec::new();
            while position < end {
                if current.is_empty() {
                    current = source.next().expect("edits lie within the rope");
                }
                let length = current.len().min(end - position);
                taken.push(current.split_to(length));
                position += length;
            }
            taken
        };
        let mut chunks = Vec::new();
        for edit in edits {
            chunks.extend(take_until(edit.range.start));
            take_until(edit.range.end);
            chunks.push(edit.replacement.clone());
        }
        chunks.extend(take_until(self.len));
        chunks.retain(|chunk| !chunk.is_empty());
        chunks.shrink_to_fit();
        chunks
    }
}

impl Edit {
    pub fn insert(at: usize, bytes: Bytes) -> Self {
        Self { range: at..at, replacement: bytes }
    }
}

/// Where `position` is once `edits` are made. It lies within none of them.
pub(super) fn moved(position: usize, edits: &[Edit]) -> usize {
    let earlier = edits.iter().filter(|edit| edit.range.end <= position);
    earlier.fold(position, |position, edit| position + edit.replacement.len() - edit.range.len())
}
