//! Reads a row of `COPY … TO` in its text format.

use crate::pgoutput::Field;

/// The bytes of a tuple with the fields of this line.
pub(crate) fn tuple(line: &[u8], columns: usize) -> Vec<u8> {
    let (line, mut tuple) = (line.strip_suffix(b"\n").unwrap_or(line), Vec::new());
    for field in line.split(|&byte| byte == b'\t').take(columns) {
        match field {
            br"\N" => Field::Null.write(&mut tuple),
            _ => Field::Text(&unescaped(field)).write(&mut tuple),
        }
    }
    tuple
}

fn unescaped(field: &[u8]) -> Vec<u8> {
    let (mut bytes, mut text) = (field.iter().copied(), Vec::with_capacity(field.len()));
    while let Some(byte) = bytes.next() {
        text.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            None => byte,
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'v') => 0x0b,
            Some(other) => other,
        });
    }
    text
}
