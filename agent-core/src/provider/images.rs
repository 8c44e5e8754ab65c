//! Which images a request can carry. History is sent again and again, so one that a provider rejects would fail every
//! later request too.

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;

use crate::model::Part;

const MAX_BYTES: usize = 10_000_000;
/// A request holds 32 MB; the rest is left for text.
const MAX_TOTAL_BYTES: usize = 24_000_000;
const MAX_SIDE: usize = 8000;
/// In a request with more than this many images, each must be small.
const FEW: usize = 20;
const MAX_SMALL_SIDE: usize = 2000;

/// What one conversation's images have used up. An image that was let in stays in, so that requests only append.
pub(super) struct ImageBudget {
    max_count: usize,
    count: usize,
    bytes: usize,
    longest_side: usize,
}

impl ImageBudget {
    pub fn new(context_window: u64) -> Self {
        Self { max_count: if context_window > 200_000 { 600 } else { 100 }, count: 0, bytes: 0, longest_side: 0 }
    }

    /// Returns the image, labelled with the type that it really has, or a text that says why it is left out.
    pub fn admit(&mut self, data: &str) -> Part {
        match self.check(data) {
            Ok(media_type) => Part::Image { media_type: media_type.into(), data: data.into() },
            Err(why) => Part::Text(format!("[image not shown: {why}]")),
        }
    }

    fn check(&mut self, data: &str) -> Result<&'static str, &'static str> {
        if data.len() > MAX_BYTES {
            return Err("it is over 10 MB");
        }
        let image = BASE64_STANDARD.decode(data).map_err(|_| "it is not valid base64")?;
        let media_type = match imagesize::image_type(&image) {
            Ok(ImageType::Jpeg) => "image/jpeg",
            Ok(ImageType::Png) => "image/png",
            Ok(ImageType::Gif) => "image/gif",
            Ok(ImageType::Webp) => "image/webp",
            _ => return Err("it is not a JPEG, PNG, GIF or WebP"),
        };
        let size = imagesize::blob_size(&image).ok().filter(|s| s.width > 0 && s.height > 0).ok_or("it is damaged")?;
        let longest_side = self.longest_side.max(size.width).max(size.height);
        if longest_side > MAX_SIDE {
            return Err("it is over 8000 pixels a side");
        }
        if self.count >= self.max_count
            || self.bytes + data.len() > MAX_TOTAL_BYTES
            || (self.count >= FEW && longest_side > MAX_SMALL_SIDE)
        {
            return Err("the conversation has no room for it");
        }
        self.count += 1;
        self.bytes += data.len();
        self.longest_side = longest_side;
        Ok(media_type)
    }
}
