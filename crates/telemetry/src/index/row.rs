//! How a record is stored. Whatever many records share lives once, in their stream.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{Pointer, ServiceId, TemplateId};
use crate::record::{Place, Role, TraceId};
use cairn_core::facts::Signal;

/// No parent, no shape.
pub const NONE: u32 = u32::MAX;
/// The time of a record that has none. It sorts first.
pub const UNTIMED: i64 = i64::MIN;

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub time: i64,
    /// The offset of the raw bytes in the high 40 bits, and their length in the low 24.
    pub extent: u64,
    /// The high and the low half of the id, or zeros.
    pub trace: [u64; 2],
    pub line: u32,
    pub item: u32,
    /// The hash of the raw bytes in the low bits, and the flags above it.
    pub bits: u32,
    pub stream: u32,
    /// Where it lies among the traced rows of its segment, if it is one.
    pub position: u32,
    /// Where the enclosing span lies. Until the traces are linked, a hash of that span's id.
    pub parent: u32,
    /// A span's self time in milliseconds, as the bits of an `f32`. Until the traces are linked,
    /// a hash of its id.
    pub own: u32,
    pub millis: f32,
}

const _: () = assert!(size_of::<Row>() == 64);

impl Row {
    pub const CHECK: u32 = (1 << 25) - 1;
    pub const FAILED: u32 = 1 << 25;
    /// Its parent belongs to another service.
    pub const CALLED: u32 = 1 << 26;
    /// It has a child in another service.
    pub const ANSWERED: u32 = 1 << 27;
    /// Its parent does nothing but make this call, so the parent's outcome is the call's.
    pub const WRAPPED: u32 = 1 << 28;
    /// It belongs to another segment, and is here only to complete its trace.
    pub const GUEST: u32 = 1 << 29;

    /// Of a longer record, only so many bytes are hashed and read again.
    pub const LONGEST: usize = (1 << 24) - 1;

    /// The hash by which a pointer knows its record.
    pub fn check(raw: &str) -> u32 {
        xxhash_rust::xxh3::xxh3_64(cairn_core::text::prefix(raw, Self::LONGEST).as_bytes()) as u32
            & Self::CHECK
    }

    pub fn extent(offset: u64, raw: &str) -> u64 {
        offset << 24 | cairn_core::text::prefix(raw, Self::LONGEST).len() as u64
    }

    pub fn pointer(&self, file: u32) -> Pointer {
        Pointer { file: file + 1, line: self.line, item: self.item, check: self.bits & Self::CHECK }
    }

    pub fn place(&self) -> Place {
        let (offset, len) = (self.extent >> 24, self.extent as u32 & Self::LONGEST as u32);
        Place { line: self.line.into(), item: self.item, offset, len }
    }

    #[inline]
    pub fn is_traced(&self) -> bool {
        self.trace != [0; 2]
    }

    #[inline]
    pub fn trace_id(&self) -> TraceId {
        trace_id(self.trace)
    }

    #[inline]
    pub fn trace_hash(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(bytemuck::bytes_of(&self.trace))
    }

    #[inline]
    pub fn is(&self, flag: u32) -> bool {
        self.bits & flag != 0
    }
}

#[inline]
pub fn trace_id([high, low]: [u64; 2]) -> TraceId {
    TraceId(u128::from(high) << 64 | u128::from(low))
}

/// Records of one shape from one instance in one file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Stream {
    pub template: TemplateId,
    pub variant: u32,
    pub service: ServiceId,
    pub signal: Signal,
    pub file: u32,
    /// These three are positions in the index's names.
    pub instance: u32,
    pub error_type: u32,
    pub address: u32,
    pub role: Role,
    /// The service at `address`.
    pub peer: Option<ServiceId>,
}
