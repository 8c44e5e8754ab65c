//! Gives a request's room for images to the newest.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Image, ImageLimits, MAX_SMALL_SIDE};
use crate::provider::rope::{Edit, moved};

/// A request holds no more images than this if one of them is large.
const MAX_COUNT_WITH_A_LARGE_ONE: usize = 20;

/// The images in one request body, the oldest first.
#[derive(Clone)]
pub(in crate::provider) struct ShownImages {
    pub limits: ImageLimits,
    shown: Arc<VecDeque<Shown>>,
    /// How many of the oldest the model has already been shown.
    seen: usize,
}

#[derive(Clone)]
struct Shown {
    bytes: usize,
    is_large: bool,
    /// Puts a note in its place.
    removal: Edit,
}

impl ShownImages {
    pub fn new(limits: ImageLimits) -> Self {
        Self { limits, shown: Arc::default(), seen: 0 }
    }

    pub fn add(&mut self, image: &Image, removal: Edit) {
        let is_large = image.longest_side > MAX_SMALL_SIDE;
        Arc::make_mut(&mut self.shown).push_back(Shown { bytes: image.base64.len(), is_large, removal });
    }

    pub fn mark_seen(&mut self) {
        self.seen = self.shown.len();
    }

    /// Returns the edits that take out the oldest images, if there are too many. Each time costs the prompt cache, so
    /// half the room is freed at once. But no image goes unseen unless it must.
    pub fn make_room(&mut self) -> Vec<Edit> {
        let mut edits = Vec::new();
        if self.fits(1) {
            return edits;
        }
        while !self.fits(1) || (self.seen > 0 && !self.fits(2)) {
            edits.extend(Arc::make_mut(&mut self.shown).pop_front().map(|oldest| oldest.removal));
            self.seen = self.seen.saturating_sub(1);
        }
        edits
    }

    pub fn follow(&mut self, edits: &[Edit]) {
        for image in Arc::make_mut(&mut self.shown) {
            let range = &mut image.removal.range;
            *range = moved(range.start, edits)..moved(range.end, edits);
        }
    }

    /// Whether there is room for `times` as much as is shown.
    fn fits(&self, times: usize) -> bool {
        let bytes: usize = self.shown.iter().map(|image| image.bytes).sum();
        let mut max_count = self.limits.count;
        if self.shown.iter().any(|image| image.is_large) {
            max_count = max_count.min(MAX_COUNT_WITH_A_LARGE_ONE);
        }
        self.shown.len() * times <= max_count && bytes * times <= self.limits.bytes_in_all
    }
}
