//! Gathers the values of a row with no allocation, once its buffers have grown.
//!
//! The log and a query both end here, so what a value becomes is decided once.

use std::mem;
use std::ops::Range;

use tjnl_model::Value;

use crate::charset::Charset;
use crate::inet;
use crate::kind::Guise;

/// A reader of each of thousands of tables may be kept, so none holds on to more than this.
const MAX_IDLE_BYTES: usize = 16 << 10;

/// What outlasts a row.
#[derive(Debug, Default)]
pub(crate) struct Buffers {
    values: Vec<Value<'static>>,
    made: Vec<Made>,
    bytes: Vec<u8>,
    spare: Vec<u8>,
}

/// A value whose bytes are in the buffer, which may still move.
#[derive(Debug)]
struct Made {
    at: usize,
    form: Form,
    bytes: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Form {
    Decimal,
    /// Text if it is UTF-8.
    Text,
    InvalidText,
    Binary,
}

pub(crate) struct Row<'a> {
    values: Vec<Value<'a>>,
    buffers: &'a mut Buffers,
}

impl Buffers {
    pub(crate) fn start(&mut self) -> Row<'_> {
        self.made.clear();
        self.bytes.clear();
        Row { values: mem::take(&mut self.values), buffers: self }
    }

    /// Gives back the memory that a long value took.
    pub(crate) fn release(&mut self) {
        for buffer in [&mut self.bytes, &mut self.spare] {
            if buffer.capacity() > MAX_IDLE_BYTES {
                *buffer = Vec::new();
            }
        }
    }
}

impl<'a> Row<'a> {
    #[inline]
    pub(crate) fn push(&mut self, value: Value<'a>) {
        self.values.push(value);
    }

    /// Adds the value whose bytes `write` appends, unless that fails.
    #[inline]
    pub(crate) fn try_make(
        &mut self,
        form: Form,
        write: impl FnOnce(&mut Vec<u8>) -> Option<()>,
    ) -> Option<()> {
        let Buffers { made, bytes, .. } = self.buffers;
        let start = bytes.len();
        if write(bytes).is_none() {
            bytes.truncate(start);
            return None;
        }
        made.push(Made { at: self.values.len(), form, bytes: start..bytes.len() });
        self.values.push(Value::Null);
        Some(())
    }

    #[inline]
    pub(crate) fn make(&mut self, form: Form, write: impl FnOnce(&mut Vec<u8>)) {
        self.try_make(form, |out| {
            write(out);
            Some(())
        });
    }

    /// Adds a number that may be too large for [`Value::Int`].
    pub(crate) fn push_wide(&mut self, number: u64) {
        self.make(Form::Decimal, |out| out.extend(itoa::Buffer::new().format(number).as_bytes()));
    }

    /// Adds the value of a BIT column of this width.
    pub(crate) fn push_bits(&mut self, width: u8, bits: u64) {
        match width {
            1 => self.push(Value::Bool(bits != 0)),
            64 => self.push_wide(bits),
            _ => self.push(Value::Int(bits as i64)),
        }
    }

    /// Adds a string as the server stores it.
    #[inline]
    pub(crate) fn push_string(&mut self, charset: &Charset, stored: &'a [u8]) {
        if charset.is_binary() {
            self.push(Value::Binary(stored));
        } else if let Some(text) = charset.as_text(stored) {
            self.push(Value::Text(text));
        } else if self.try_make(Form::Text, |out| charset.convert(stored, out)).is_none() {
            self.push(Value::InvalidText(stored));
        }
    }

    /// Adds the string that `write` puts together, as the server would store it.
    pub(crate) fn make_string(
        &mut self,
        charset: &Charset,
        write: impl FnOnce(&mut Vec<u8>) -> Option<()>,
    ) -> Option<()> {
        if charset.is_binary() {
            return self.try_make(Form::Binary, write);
        }
        let mut stored = mem::take(&mut self.buffers.spare);
        stored.clear();
        write(&mut stored)?;
        if self.try_make(Form::Text, |out| charset.convert(&stored, out)).is_none() {
            self.make(Form::InvalidText, |out| out.extend_from_slice(&stored));
        }
        self.buffers.spare = stored;
        Some(())
    }

    /// Adds a BINARY of this length, or what MariaDB stores as one. The log drops its last zeros.
    pub(crate) fn push_padded(
        &mut self,
        guise: Option<Guise>,
        length: usize,
        stored: &'a [u8],
    ) -> Option<()> {
        let missing = length.checked_sub(stored.len())?;
        let byte = |at: usize| stored.get(at).copied().unwrap_or(0);
        match guise {
            Some(Guise::Uuid) => self.push(Value::Uuid(std::array::from_fn(byte))),
            Some(Guise::Inet4) => {
                self.make(Form::Text, |out| inet::write_v4(std::array::from_fn(byte), out));
            }
            Some(Guise::Inet6) => {
                self.make(Form::Text, |out| inet::write_v6(std::array::from_fn(byte), out));
            }
            _ if missing == 0 => self.push(Value::Binary(stored)),
            _ => self.make(Form::Binary, |out| out.extend((0..length).map(byte))),
        }
        Some(())
    }

    #[inline]
    pub(crate) fn finish<T>(self, visit: impl FnOnce(&[Value<'_>]) -> T) -> T {
        let Buffers { values: emptied, made, bytes, .. } = self.buffers;
        let mut values: Vec<Value<'_>> = self.values;
        for made in made.iter() {
            let bytes = &bytes[made.bytes.clone()];
            let text = || simdutf8::basic::from_utf8(bytes);
            values[made.at] = match made.form {
                Form::Decimal => text().map_or(Value::InvalidText(bytes), Value::Decimal),
                Form::Text => text().map_or(Value::InvalidText(bytes), Value::Text),
                Form::InvalidText => Value::InvalidText(bytes),
                Form::Binary => Value::Binary(bytes),
            };
        }
        let visited = visit(&values);
        // Collecting an empty vector into one of the same layout keeps its memory, and ends the borrow.
        values.clear();
        *emptied = values.into_iter().map(|_| Value::Null).collect();
        visited
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The standard library does this, and does not promise it.
    #[test]
    fn the_values_of_each_row_reuse_one_vector() {
        let mut buffers = Buffers::default();
        let mut row = buffers.start();
        row.push_wide(7);
        let place = row.finish(|values| values.as_ptr().addr());
        assert_eq!(buffers.values.as_ptr().addr(), place);
    }
}
