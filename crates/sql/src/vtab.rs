//! The tables as SQLite drives them.
#![allow(unsafe_code, reason = "rusqlite's marker traits; there is no unsafe block")]

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ffi::{CStr, CString, c_int};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use rusqlite::types::Value;
use rusqlite::vtab::{
    Context, Filters, IndexInfo, Module, VTab, VTabConnection, VTabCursor, sqlite3_vtab,
    sqlite3_vtab_cursor,
};
use rusqlite::{Connection, Error, Result};

use crate::plan::{self, Plan};
use crate::row::{Row, Rows};
use crate::scan::Scanner;
use crate::schema::{Column, Table};
use crate::text::MAX_BATCH;
use crate::{Run, lock};
use cairn_telemetry::index::Original;

/// Batches grow from here, so that `LIMIT 10` reads little.
const FIRST_BATCH: usize = 64;

pub fn register(connection: &Connection, run: &Arc<Run>) -> Result<()> {
    const MODULE: Module<VirtualTable> = Module::eponymous_only_module();
    Table::ALL.into_iter().try_for_each(|table| {
        let source = (table, AssertUnwindSafe(Arc::clone(run)));
        connection.create_module(table.name(), &MODULE, Some(source))
    })
}

#[repr(C)]
pub(crate) struct VirtualTable {
    base: sqlite3_vtab,
    run: Arc<Run>,
    table: Table,
    columns: Vec<Column>,
    /// Every plan that was offered to the engine, which names the chosen one by its position.
    plans: RefCell<Vec<Plan>>,
}

// SAFETY: only the pointers in `base` are not `Send`. They belong to the connection, and move with it.
unsafe impl Send for VirtualTable {}

// SAFETY: the struct is `repr(C)`, and its first field is the `sqlite3_vtab`.
unsafe impl VTab for VirtualTable {
    type Aux = (Table, AssertUnwindSafe<Arc<Run>>);
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        _: &mut VTabConnection,
        source: Option<&Self::Aux>,
        _module: &str,
        _database: &str,
        _table: &str,
        _arguments: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let (table, run) = source.ok_or(Error::InvalidQuery)?;
        let connected = Self {
            base: sqlite3_vtab::default(),
            run: Arc::clone(&run.0),
            table: *table,
            columns: table.columns().map(|(_, column)| column).collect(),
            plans: RefCell::default(),
        };
        Ok((CString::new(table.declaration())?.into(), connected))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let mut plans = self.plans.borrow_mut();
        info.set_idx_num(plans.len() as c_int);
        plans.push(plan::choose(self.table, info)?);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        Ok(Cursor {
            base: sqlite3_vtab_cursor::default(),
            table: self,
            scanner: Scanner::new(&self.run, self.table),
            rest: Box::new(std::iter::empty()),
            batch: Vec::new(),
            texts: OnceCell::new(),
            position: 0,
            of_series: RefCell::default(),
        })
    }
}

#[repr(C)]
pub(crate) struct Cursor<'a> {
    base: sqlite3_vtab_cursor,
    table: &'a VirtualTable,
    scanner: Scanner<'a>,
    rest: Rows<'a>,
    batch: Vec<Row<'a>>,
    /// Of the whole batch, read when a column first needs one.
    texts: OnceCell<Vec<Option<Original>>>,
    position: usize,
    /// Names and labels by their series' address, since masking them for each point would be slow.
    of_series: RefCell<foldhash::HashMap<(usize, Column), Value>>,
}

impl Cursor<'_> {
    fn take_batch(&mut self, size: usize) {
        self.batch.clear();
        self.batch.extend(self.rest.by_ref().take(size));
        (self.texts, self.position) = (OnceCell::new(), 0);
    }

    fn cell(&self, column: Column) -> Value {
        let (run, row) = (&self.table.run, self.batch[self.position]);
        if let (Row::Point(metric, _), Column::Name | Column::Labels) = (row, column) {
            let mut known = self.of_series.borrow_mut();
            let entry = known.entry((std::ptr::from_ref(metric).addr(), column));
            return entry.or_insert_with(|| run.cell(row, column, None)).clone();
        }
        let texts = column.needs_text().then(|| self.texts.get_or_init(|| run.read(&self.batch)));
        run.cell(row, column, texts.and_then(|texts| texts.get(self.position)?.as_ref()))
    }
}

// SAFETY: the struct is `repr(C)`, and its first field is the `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, plan: c_int, _: Option<&CStr>, arguments: &Filters<'_>) -> Result<()> {
        let arguments = (0..arguments.len()).map(|position| arguments.get::<Value>(position));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        self.rest = self.scanner.scan(&self.table.plans.borrow()[plan as usize], &arguments)?;
        self.take_batch(FIRST_BATCH);
        lock(&self.table.run.served).has_rows |= !self.eof();
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        self.position += 1;
        if self.eof() {
            self.take_batch((self.batch.len() * 4).min(MAX_BATCH));
        }
        Ok(())
    }

    fn eof(&self) -> bool {
        self.position >= self.batch.len()
    }

    fn column(&self, context: &mut Context, number: c_int) -> Result<()> {
        let column = self.table.columns[number as usize];
        let value = self.cell(column);
        if let Value::Text(text) = &value
            && column != Column::Time
        {
            lock(&self.table.run.served).add(text);
        }
        context.set_result(value)
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.batch[self.position].id())
    }
}
