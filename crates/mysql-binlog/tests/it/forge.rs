//! Makes events that no server at hand writes, or writes on demand.

pub(crate) const QUERY: u8 = 2;
pub(crate) const XID: u8 = 16;
pub(crate) const INSERT: u8 = 30;

/// An event without a checksum, which ends at offset 1000.
pub(crate) fn event(kind: u8, flags: u16, body: &[u8]) -> Vec<u8> {
    let length = (19 + body.len() as u32).to_le_bytes();
    let (seconds, server, end) = ([7, 0, 0, 0], [1, 0, 0, 0], 1000_u32.to_le_bytes());
    [&seconds[..], &[kind], &server, &length, &end, &flags.to_le_bytes(), body].concat()
}

pub(crate) fn signed(mut event: Vec<u8>) -> Vec<u8> {
    let length = event.len() as u32 + 4;
    event[9..13].copy_from_slice(&length.to_le_bytes());
    event.extend(crc_fast::crc32_iso_hdlc(&event).to_le_bytes());
    event
}

pub(crate) fn format(is_mariadb: bool, has_checksums: bool) -> Vec<u8> {
    let mut lengths = vec![0; if is_mariadb { 171 } else { 42 }];
    (lengths[1], lengths[18]) = (13, 8);
    let body = [&[4, 0][..], &[0; 54], &[19], &lengths, &[has_checksums.into()]].concat();
    signed(event(15, 0, &body))
}

/// The body of a statement's event in the database `shop`.
pub(crate) fn query(variables: &[u8], error_code: u16, text: &[u8]) -> Vec<u8> {
    let lengths = [error_code.to_le_bytes(), (variables.len() as u16).to_le_bytes()].concat();
    [&[0; 8][..], &[4], &lengths, variables, b"shop\0", text].concat()
}

/// An insert into table 9, which has three columns, with the partition that MySQL adds.
pub(crate) fn insert(images: &[u8]) -> Vec<u8> {
    event(INSERT, 0, &[&[9, 0, 0, 0, 0, 0, 1, 0, 5, 0, 1, 2, 0, 3, 0b111], images].concat())
}

pub(crate) fn commit() -> Vec<u8> {
    event(XID, 0, &[0; 8])
}

/// A signed compressed transaction. Method 0 is zstd, and 255 is none.
pub(crate) fn payload(method: u8, stream: &[u8]) -> Vec<u8> {
    let fields = [2, 3, 252, method, 0, 77, 2, 0xAA, 0xBB, 1, 9, 254];
    let length = (stream.len() as u64).to_le_bytes();
    signed(event(40, 0, &[&fields[..], &length, &[0], stream].concat()))
}

pub(crate) fn zstd(plain: &[u8]) -> Vec<u8> {
    zstd::encode_all(plain, 3).unwrap()
}
