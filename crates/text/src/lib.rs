//! Reads text as people save it: UTF-8, with or without a byte order mark.
//!
//! ```
//! assert_eq!(tjnl_text::decode(b"\xEF\xBB\xBFid = 1\r\n")?, "id = 1\r\n");
//!
//! let utf16 = tjnl_text::decode(b"i\0d\0").unwrap_err();
//! assert_eq!(utf16.to_string(), "byte 2 is not UTF-8 text; save the file as UTF-8");
//! # Ok::<(), tjnl_text::NotUtf8>(())
//! ```

/// The bytes are in another encoding, or are not text.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("byte {} is not UTF-8 text; save the file as UTF-8", offset + 1)]
#[non_exhaustive]
pub struct NotUtf8 {
    /// How many good bytes follow the byte order mark.
    pub offset: usize,
    /// Whether the only fault is that the bytes end inside a character.
    pub is_cut: bool,
}

/// The text after any byte order mark. A zero byte is not text: C libraries would stop reading there.
#[inline]
pub fn decode(bytes: &[u8]) -> Result<&str, NotUtf8> {
    let bytes = without_bom(bytes);
    let text = str::from_utf8(bytes).map_err(|error| NotUtf8 {
        offset: error.valid_up_to(),
        is_cut: error.error_len().is_none(),
    })?;
    text.find('\0').map_or(Ok(text), |offset| Err(NotUtf8 { offset, is_cut: false }))
}

/// The bytes after any byte order mark, for a reader that cannot [`decode`] them yet.
#[inline]
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
