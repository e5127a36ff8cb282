//! Prints JSON as MySQL does.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::MAX_DEPTH;
use super::binary::Stored;
use super::change::Node;
use crate::decimal;
use crate::temporal::{Clock, Moment};

/// The codes of the SQL types that do not print as base64.
const TIMESTAMP: u8 = 7;
const DATE: u8 = 10;
const TIME: u8 = 11;
const DATETIME: u8 = 12;
const DECIMAL: u8 = 246;
const VAR_STRING: u8 = 253;

/// No stored byte takes more to print. A document that does has offsets which share their values, and
/// its text could grow with the power of its depth.
const MAX_GROWTH: usize = 8;
/// These make a line of 76 characters.
const BASE64_LINE_BYTES: usize = 57;

pub(super) struct Printer<'o> {
    out: &'o mut Vec<u8>,
    limit: usize,
}

impl<'o> Printer<'o> {
    pub(super) fn new(stored_bytes: usize, out: &'o mut Vec<u8>) -> Self {
        Self { limit: out.len() + MAX_GROWTH * (stored_bytes + 8), out }
    }

    pub(super) fn node(&mut self, node: &Node<'_>, depth: usize) -> Option<()> {
        match node {
            Node::Stored(stored) => self.stored(*stored, depth),
            Node::Array(items) => {
                self.list(false, items.len(), depth, |this, at| this.node(&items[at], depth + 1))
            }
            Node::Object(members) => self.list(true, members.len(), depth, |this, at| {
                this.key(&members[at].0);
                this.node(&members[at].1, depth + 1)
            }),
        }
    }

    pub(super) fn stored(&mut self, value: Stored<'_>, depth: usize) -> Option<()> {
        match value {
            Stored::Container(container) => {
                self.list(container.is_object, container.count, depth, |this, at| {
                    if container.is_object {
                        this.key(container.key(at)?);
                    }
                    this.stored(container.value(at)?, depth + 1)
                })?;
            }
            Stored::Literal(word) => self.text(word),
            Stored::Signed(number) => self.text(itoa::Buffer::new().format(number)),
            Stored::Unsigned(number) => self.text(itoa::Buffer::new().format(number)),
            Stored::Double(number) => self.double(number)?,
            Stored::String(text) | Stored::Opaque(VAR_STRING, text) => self.string(text),
            Stored::Opaque(DECIMAL, bytes) => {
                let (&[precision, scale], digits) = bytes.split_first_chunk()?;
                decimal::write(digits, precision, scale, self.out)?;
            }
            Stored::Opaque(code, bytes) => {
                self.text("\"");
                self.opaque(code, bytes)?;
                self.text("\"");
            }
        }
        Some(())
    }

    fn text(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn list(
        &mut self,
        is_object: bool,
        count: usize,
        depth: usize,
        mut item: impl FnMut(&mut Self, usize) -> Option<()>,
    ) -> Option<()> {
        self.text(if is_object { "{" } else { "[" });
        for at in 0..count {
            if depth >= MAX_DEPTH || self.out.len() > self.limit {
                return None;
            }
            self.text(if at == 0 { "" } else { ", " });
            item(self, at)?;
        }
        self.text(if is_object { "}" } else { "]" });
        Some(())
    }

    fn key(&mut self, key: &[u8]) {
        self.string(key);
        self.text(": ");
    }

    fn string(&mut self, mut rest: &[u8]) {
        self.text("\"");
        while let Some(at) = rest.iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            self.out.extend_from_slice(&rest[..at]);
            match rest[at] {
                byte @ (b'"' | b'\\') => self.out.extend([b'\\', byte]),
                0x08 => self.text("\\b"),
                0x0c => self.text("\\f"),
                b'\n' => self.text("\\n"),
                b'\r' => self.text("\\r"),
                b'\t' => self.text("\\t"),
                byte => {
                    self.text("\\u00");
                    self.out
                        .extend([byte >> 4, byte & 15].map(|n| b"0123456789abcdef"[n as usize]));
                }
            }
            rest = &rest[at + 1..];
        }
        self.out.extend_from_slice(rest);
        self.text("\"");
    }

    /// Appends what stands between the quotes.
    fn opaque(&mut self, code: u8, bytes: &[u8]) -> Option<()> {
        let packed = || bytes.first_chunk().copied().map(i64::from_le_bytes);
        match code {
            DATE => Moment::packed(packed()?)?.day.write(self.out),
            TIME => Clock::packed(packed()?)?.write(6, self.out),
            DATETIME | TIMESTAMP => Moment::packed(packed()?)?.write(6, self.out),
            _ => {
                self.text("base64:type");
                self.text(itoa::Buffer::new().format(code));
                self.text(":");
                for (at, line) in bytes.chunks(BASE64_LINE_BYTES).enumerate() {
                    let mut encoded = [0; BASE64_LINE_BYTES / 3 * 4];
                    let length = STANDARD.encode_slice(line, &mut encoded).ok()?;
                    self.text(if at == 0 { "" } else { "\\n" });
                    self.out.extend_from_slice(&encoded[..length]);
                }
            }
        }
        Some(())
    }

    /// Appends the fewest digits that give the number back. They have an exponent below 1e-15, and from
    /// 1e15 on if they are whole. Otherwise they have a point.
    fn double(&mut self, number: f64) -> Option<()> {
        let mut buffer = ryu::Buffer::new();
        let shortest = number.is_finite().then(|| buffer.format_finite(number.abs()))?;
        let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut all = [b'0'; 32];
        all.iter_mut().zip(whole.bytes().chain(fraction.bytes())).for_each(|(to, from)| *to = from);
        self.text(if number.is_sign_negative() { "-" } else { "" });
        let Some(first) = all.iter().position(|&digit| digit != b'0') else {
            self.text("0.0");
            return Some(());
        };
        let digits = &all[first..=all.iter().rposition(|&digit| digit != b'0')?];
        // How many of the digits stand before the point.
        let point = whole.len() as isize - first as isize + exponent.parse::<isize>().ok()?;
        let count = digits.len() as isize;
        if point < -14 || (point > 15 && point >= count) {
            self.out.push(digits[0]);
            self.text(if count > 1 { "." } else { "" });
            self.out.extend_from_slice(&digits[1..]);
            self.text("e");
            self.text(itoa::Buffer::new().format(point - 1));
            return Some(());
        }
        let digit = |at| *usize::try_from(at).ok().and_then(|at| digits.get(at)).unwrap_or(&b'0');
        self.out.extend(((point - 1).min(0)..point).map(digit));
        self.text(".");
        self.out.extend((point..count.max(point + 1)).map(digit));
        Some(())
    }
}
