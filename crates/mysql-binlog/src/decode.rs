//! Turns the bytes of one event into what it says.

use nom::Parser;
use nom::bytes::complete::take;
use nom::combinator::cond;
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};

use crate::group::{self, AlterPhase};
use crate::header::{CHECKSUM_BYTES, HEADER_BYTES, Header, flag, kind};
use crate::inflate::Inflater;
use crate::numbers::{MALFORMED, Parsed, bytes, counted, little, name, packed};
use crate::query::{Origin, Query};
use crate::{Body, Error, Gtids, Rows, RowsKind, TableMap, Xid};

/// What a file's first event says of those that follow.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) has_checksums: bool,
    is_mariadb: bool,
}

/// What earlier events have said about how later ones are to be read.
#[derive(Default)]
pub(crate) struct Decoder {
    format: Option<Format>,
    alter_phase: AlterPhase,
    inflater: Inflater,
}

impl Decoder {
    pub(crate) fn format(&self) -> Result<Format, Error> {
        match self.format {
            Some(format) => Ok(format),
            None => Err(Error::NoFormat),
        }
    }

    /// Lets go of the last event.
    pub(crate) fn release(&mut self) {
        self.inflater.reset();
    }

    /// Decodes a whole event of the log itself.
    pub(crate) fn outer<'a>(
        &'a mut self,
        header: &Header,
        event: &'a [u8],
    ) -> Result<Body<'a>, Error> {
        if header.kind == kind::FORMAT {
            self.format = Some(format(header, event)?);
            return Ok(Body::Format);
        }
        let has_checksums = self.format.is_some_and(|format| format.has_checksums);
        let signed = if has_checksums {
            header.verified(event).ok_or(Error::Checksum { kind: header.kind })?
        } else if header.is_artificial() {
            // The connection decides whether these are signed until a file has said so.
            header.verified(event).unwrap_or(event)
        } else {
            self.format()?;
            event
        };
        self.body(header, &signed[HEADER_BYTES..])
    }

    /// Decodes a whole event from inside a compressed transaction, where none has a checksum.
    pub(crate) fn inner<'a>(
        &'a mut self,
        header: &Header,
        event: &'a [u8],
    ) -> Result<Body<'a>, Error> {
        match header.kind {
            kind::FORMAT | kind::ROTATE | kind::PAYLOAD => Err(header.malformed()),
            _ => self.body(header, &event[HEADER_BYTES..]),
        }
    }

    fn body<'a>(&'a mut self, header: &Header, input: &'a [u8]) -> Result<Body<'a>, Error> {
        use kind::*;

        Ok(match header.kind {
            QUERY | COMPRESSED_QUERY => Body::Query(self.query(header, input)?),
            TABLE_MAP => Body::TableMap(value(header, table_map(input))?),
            INSERT_V1..=DELETE_V1 | INSERT_V2..=DELETE_V2 | PARTIAL_UPDATE => {
                Body::Rows(value(header, rows(header.kind, input))?)
            }
            COMPRESSED_INSERT_V1..=COMPRESSED_DELETE_V2 => {
                let rows = value(header, rows(header.kind, input))?;
                Body::Rows(Rows { images: self.inflater.inflate(header, rows.images)?, ..rows })
            }
            XID => value(header, le_u64(input)).map(|_| Body::Commit)?,
            GTID => Body::Begin(value(header, group::mysql(input, true))?),
            ANONYMOUS_GTID => Body::Begin(value(header, group::mysql(input, false))?),
            TAGGED_GTID => Body::Begin(value(header, group::mysql_tagged(input))?),
            MARIADB_GTID => {
                let (group, phase) = value(header, group::mariadb(input, header.server))?;
                self.alter_phase = phase;
                Body::Begin(group)
            }
            PREVIOUS_GTIDS => Body::Earlier(value(header, Gtids::from_mysql_wire(input))?),
            // A server makes one up after it has skipped transactions, and it lists only those.
            GTID_LIST if header.is_artificial() => Body::Other,
            GTID_LIST => Body::Earlier(value(header, Gtids::from_mariadb_list(input))?),
            XA_PREPARE => value(header, xa_prepare(input))?,
            ROTATE => value(header, rotate(input))?,
            INCIDENT => value(header, incident(input))?,
            HEARTBEAT | HEARTBEAT_V2 => Body::Heartbeat,
            BEGIN_LOAD | APPEND_BLOCK | EXECUTE_LOAD | DELETE_FILE => Body::StatementData,
            STOP => Body::Stop,
            INTEGER_VARIABLE | RANDOM_SEED | USER_VARIABLE | IGNORABLE | ROWS_QUERY
            | TRANSACTION_CONTEXT | VIEW_CHANGE | ANNOTATE_ROWS | CHECKPOINT => Body::Other,
            // A server decrypts the events that it sends.
            START_ENCRYPTION => Body::Other,
            _ if header.has(flag::IGNORABLE) => Body::Other,
            kind => return Err(Error::Unknown { kind }),
        })
    }

    fn query<'a>(&'a mut self, header: &Header, input: &'a [u8]) -> Result<Query<'a>, Error> {
        let origin = Origin {
            is_mariadb: self.format()?.is_mariadb,
            is_thread_specific: header.has(flag::THREAD_SPECIFIC),
            takes_effect: self.alter_phase == AlterPhase::TakesEffect,
        };
        let mut query = value(header, Query::decode(input, origin))?;
        if header.kind == kind::COMPRESSED_QUERY {
            query.text = self.inflater.inflate(header, query.text)?;
        }
        Ok(query)
    }
}

fn value<T>(header: &Header, parsed: Parsed<'_, T>) -> Result<T, Error> {
    parsed.map(|(_, value)| value).map_err(|_| header.malformed())
}

/// This event has room for a checksum whether or not the others do, and says which just before it.
fn format(header: &Header, event: &[u8]) -> Result<Format, Error> {
    let mut fields = (le_u16, take(50_usize), le_u32, le_u8);
    let (rest, (version, _server, _created, header_bytes)) =
        fields.parse(&event[HEADER_BYTES..]).map_err(|_: nom::Err<()>| header.malformed())?;
    let (fixed_lengths, [method, ..]) =
        rest.split_last_chunk::<{ 1 + CHECKSUM_BYTES }>().ok_or_else(|| header.malformed())?;
    let has_checksums = match method {
        0 => false,
        1 => true,
        _ => return Err(Error::Unsupported("a kind of checksum")),
    };
    if has_checksums && header.verified(event).is_none() {
        return Err(Error::Checksum { kind: header.kind });
    }
    let fixed_length = |kind: u8| fixed_lengths.get(usize::from(kind) - 1).copied();
    let layout = (version, header_bytes, fixed_length(kind::QUERY), fixed_length(kind::TABLE_MAP));
    if layout != (4, HEADER_BYTES as u8, Some(13), Some(8)) {
        return Err(Error::Unsupported("a layout of events"));
    }
    // MariaDB can be told to report any version, but it always lists its own types of event.
    Ok(Format { has_checksums, is_mariadb: fixed_length(kind::MARIADB_GTID).is_some() })
}

fn table_map(input: &[u8]) -> Parsed<'_, TableMap<'_>> {
    let (input, id) = little(input, 6)?;
    let (input, (_flags, length)) = (le_u16, le_u8).parse(input)?;
    let (input, database) = name(input, length)?;
    let (input, length) = le_u8(input)?;
    let (columns, table) = name(input, length)?;
    Ok((&[], TableMap { id, database, table, columns }))
}

fn rows(code: u8, input: &[u8]) -> Parsed<'_, Rows<'_>> {
    use kind::*;
    const ENDS_STATEMENT: u16 = 1;
    const KINDS: [RowsKind; 3] = [RowsKind::Insert, RowsKind::Update, RowsKind::Delete];

    let counted_from = |insert: u8| KINDS[usize::from(code - insert)];
    let (kind, has_extra_data) = match code {
        INSERT_V1..=DELETE_V1 => (counted_from(INSERT_V1), false),
        INSERT_V2..=DELETE_V2 => (counted_from(INSERT_V2), true),
        COMPRESSED_INSERT_V1..=COMPRESSED_DELETE_V1 => (counted_from(COMPRESSED_INSERT_V1), false),
        COMPRESSED_INSERT_V2..=COMPRESSED_DELETE_V2 => (counted_from(COMPRESSED_INSERT_V2), true),
        _ => (RowsKind::PartialUpdate, true),
    };
    let (input, table_id) = little(input, 6)?;
    let (input, (flags, extra_bytes)) = (le_u16, cond(has_extra_data, le_u16)).parse(input)?;
    // The extra data names partitions. Its length counts the two bytes that give it.
    let (input, _) = take(extra_bytes.unwrap_or(2).checked_sub(2).ok_or(MALFORMED)?)(input)?;
    let (input, width) = packed(input)?;
    let bitmap_bytes = |is_there| if is_there { width.div_ceil(8) } else { 0 };
    let (input, present_before) = bytes(input, bitmap_bytes(kind != RowsKind::Insert))?;
    let (images, present_after) = bytes(input, bitmap_bytes(kind != RowsKind::Delete))?;
    let width = usize::try_from(width).map_err(|_| MALFORMED)?;
    let ends_statement = flags & ENDS_STATEMENT != 0;
    Ok((&[], Rows { table_id, kind, ends_statement, width, present_before, present_after, images }))
}

fn xa_prepare(input: &[u8]) -> Parsed<'_, Body<'_>> {
    let (input, (phase, format, global_bytes, branch_bytes)) =
        (le_u8, le_u32, le_u32, le_u32).parse(input)?;
    let (input, xid) = Xid::decode(input, format, global_bytes, branch_bytes)?;
    Ok((input, Body::XaPrepare { xid, is_one_phase: phase != 0 }))
}

fn rotate(input: &[u8]) -> Parsed<'_, Body<'_>> {
    let (file, offset) = le_u64(input)?;
    Ok((&[], Body::Rotate { file: str::from_utf8(file).map_err(|_| MALFORMED)?, offset }))
}

fn incident(input: &[u8]) -> Parsed<'_, Body<'_>> {
    let (input, _code) = le_u16(input)?;
    let message = counted(input).map_or(&[][..], |(_, message)| message);
    let message = match String::from_utf8_lossy(message).replace(char::is_control, " ").trim() {
        "" => "events were lost".to_owned(),
        message => message.to_owned(),
    };
    Ok((&[], Body::Incident(message)))
}
