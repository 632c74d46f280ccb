//! Just enough of the wire format to find the records in a message without decoding it whole.

/// The keys of fields 1 and 2, where they hold a message.
pub const FIRST: u8 = 0x0a;
pub const SECOND: u8 = 0x12;

const BROKEN: &str = "it is not valid Protobuf";
/// As deep as prost decodes.
const MAX_DEPTH: usize = 100;

pub struct Field<'a> {
    /// The field's number times eight, plus its wire type.
    pub key: u64,
    /// The content of a string or a message, and nothing for a number.
    pub bytes: &'a [u8],
}

pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(bytes).ok()
}

/// The fields of a message, and an error where they break off. A field that is cut comes before
/// that error, with what there is of it, so that its whole records can still be read.
pub fn fields(mut rest: &[u8]) -> impl Iterator<Item = Result<Field<'_>, &'static str>> {
    let mut is_cut = false;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return std::mem::take(&mut is_cut).then_some(Err(BROKEN));
        }
        let head = varint(&mut rest).filter(|key| key >> 3 > 0).and_then(|key| {
            let length = match key & 7 {
                0 => varint(&mut rest).map(|_| 0)?,
                1 => 8,
                2 => usize::try_from(varint(&mut rest)?).ok()?,
                5 => 4,
                _ => return None,
            };
            Some((key, length))
        });
        let Some((key, length)) = head else {
            rest = &[];
            return Some(Err(BROKEN));
        };
        is_cut = length > rest.len();
        let (bytes, after) = rest.split_at(length.min(rest.len()));
        rest = after;
        Some(Ok(Field { key, bytes: if key & 7 == 2 { bytes } else { &[] } }))
    })
}

/// The contents of the fields with this key.
pub fn all(message: &[u8], key: u8) -> impl Iterator<Item = Result<&[u8], &'static str>> {
    fields(message).filter_map(move |field| match field {
        Ok(field) => (field.key == u64::from(key)).then_some(Ok(field.bytes)),
        Err(error) => Some(Err(error)),
    })
}

/// At least the number of messages nested in this one. Without the schema, a string counts too.
pub fn nested(message: &[u8], depth: usize) -> usize {
    let inner = fields(message).flatten().filter(|field| field.key & 7 == 2 && depth < MAX_DEPTH);
    inner.map(|field| 1 + nested(field.bytes, depth + 1)).sum()
}
