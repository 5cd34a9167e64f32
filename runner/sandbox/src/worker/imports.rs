//! The WIT's `task` interface. It is bound by hand, because generated bindings would copy each list once more.

use std::fmt;

use anyhow::Result;
use bytemuck::cast_slice;
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Lift, Linker, Lower, WasmList, WasmStr};

use super::instance::State;
use super::world::{Level, PACKAGE, VERSION};
use crate::protocol::{BatchForm, BatchHead, LINE_BYTES, MESSAGE_BYTES, Report, cut};
use crate::shared::Shared;

type Store<'a> = StoreContextMut<'a, State>;

/// A list in shared memory, on its way into the instance.
type Borrowed<T> = &'static [T];

#[derive(ComponentType, Lower)]
#[component(record)]
struct TextBatch {
    text: Borrowed<u8>,
    bounds: Borrowed<u32>,
    #[component(name = "record-ends")]
    record_ends: Borrowed<u32>,
    lines: Borrowed<u64>,
}

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
struct CellBatch<U8s, U32s, I64s> {
    names: U8s,
    #[component(name = "name-ends")]
    name_ends: U32s,
    bytes: U8s,
    #[component(name = "key-lengths")]
    key_lengths: U32s,
    #[component(name = "cell-counts")]
    cell_counts: U32s,
    columns: U32s,
    #[component(name = "value-lengths")]
    value_lengths: U32s,
    timestamps: I64s,
    kinds: U8s,
    ttls: I64s,
}

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
struct PairBatch<U8s, U32s> {
    bytes: U8s,
    #[component(name = "key-lengths")]
    key_lengths: U32s,
    #[component(name = "value-counts")]
    value_counts: U32s,
    #[component(name = "order-lengths")]
    order_lengths: U32s,
    #[component(name = "value-lengths")]
    value_lengths: U32s,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum Records {
    #[component(name = "text")]
    Text(TextBatch),
    #[component(name = "rows")]
    Rows(CellBatch<Borrowed<u8>, Borrowed<u32>, Borrowed<i64>>),
    #[component(name = "groups")]
    Groups(PairBatch<Borrowed<u8>, Borrowed<u32>>),
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct InputBatch {
    input: u32,
    source: String,
    records: Records,
    continues: bool,
}

type PushedCells = CellBatch<WasmList<u8>, WasmList<u32>, WasmList<i64>>;
type PushedPairs = PairBatch<WasmList<u8>, WasmList<u32>>;

/// A call that the host refuses. It fails the job, and is no crash that a record could be blamed for.
#[derive(Debug)]
pub struct Refused(String);

impl fmt::Display for Refused {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the plugin made a call that is refused: {}", self.0)
    }
}

impl std::error::Error for Refused {}

fn refused(error: anyhow::Error) -> wasmtime::Error {
    Refused(format!("{error:#}")).into()
}

pub fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut task = linker.instance(&format!("{PACKAGE}/task@{VERSION}"))?;
    task.func_wrap("pull", pull)?;
    task.func_wrap("push-cells", push_cells)?;
    task.func_wrap("push-pairs", push_pairs)?;
    task.func_wrap("push-lines", |store: Store, (text, first, last): (WasmList<u8>, u32, u32)| {
        tell(&store, &Report::Lines { first, last }, &[text.as_le_slice(&store)])
    })?;
    task.func_wrap("reject", |store: Store, (record, reason): (u32, WasmStr)| {
        tell(&store, &Report::Reject { record, reason: cut(&reason.to_str(&store)?, LINE_BYTES) }, &[])
    })?;
    task.func_wrap("count", |store: Store, (name, amount): (WasmStr, i64)| {
        tell(&store, &Report::Count { name: cut(&name.to_str(&store)?, LINE_BYTES), amount }, &[])
    })?;
    task.func_wrap("log", |store: Store, (level, message): (Level, WasmStr)| {
        store.data().link.lock().log(level.into(), &message.to_str(&store)?).map_err(refused)
    })?;
    task.func_wrap("explain-trap", |mut store: Store, (message,): (WasmStr,)| {
        store.data_mut().explanation = Some(cut(&message.to_str(&store)?, MESSAGE_BYTES));
        Ok(())
    })?;
    task.func_wrap("read-side", read_side)
}

fn tell(store: &Store, report: &Report, lists: &[&[u8]]) -> wasmtime::Result<()> {
    store.data().link.lock().tell(report, lists).map_err(refused)
}

fn push_cells(store: Store, (cells, records): (PushedCells, WasmList<u32>)) -> wasmtime::Result<()> {
    let lists = [
        cells.names.as_le_slice(&store),
        cast_slice(cells.name_ends.as_le_slice(&store)),
        cells.bytes.as_le_slice(&store),
        cast_slice(cells.key_lengths.as_le_slice(&store)),
        cast_slice(cells.cell_counts.as_le_slice(&store)),
        cast_slice(cells.columns.as_le_slice(&store)),
        cast_slice(cells.value_lengths.as_le_slice(&store)),
        cast_slice(cells.timestamps.as_le_slice(&store)),
        cells.kinds.as_le_slice(&store),
        cast_slice(cells.ttls.as_le_slice(&store)),
        cast_slice(records.as_le_slice(&store)),
    ];
    tell(&store, &Report::Cells, &lists)
}

fn push_pairs(store: Store, (pairs, records): (PushedPairs, WasmList<u32>)) -> wasmtime::Result<()> {
    let lists = [
        pairs.bytes.as_le_slice(&store),
        cast_slice(pairs.key_lengths.as_le_slice(&store)),
        cast_slice(pairs.value_counts.as_le_slice(&store)),
        cast_slice(pairs.order_lengths.as_le_slice(&store)),
        cast_slice(pairs.value_lengths.as_le_slice(&store)),
        cast_slice(records.as_le_slice(&store)),
    ];
    tell(&store, &Report::Pairs, &lists)
}

fn pull(mut store: Store, (): ()) -> wasmtime::Result<(Option<InputBatch>,)> {
    let batch = store.data().link.lock().ask(&Report::Pull, read_batch).map_err(refused)?;
    let state = store.data_mut();
    // What was said about earlier records explains no trap to come.
    state.explanation = None;
    state.stderr.forget_tail();
    let Some((head, records)) = batch else { return Ok((None,)) };
    let first_bytes = match &records {
        Records::Text(text) => text.text,
        Records::Rows(rows) => rows.bytes,
        Records::Groups(groups) => groups.bytes,
    };
    let (part, number) = head.position;
    let sample = &first_bytes[..first_bytes.len().min(256)];
    state.random.stir(&[head.source.as_bytes(), &part.to_le_bytes(), &number.to_le_bytes(), sample]);
    Ok((Some(InputBatch { input: head.input, source: head.source, records, continues: head.continues }),))
}

fn read_batch(shared: &mut Shared) -> Result<Option<(BatchHead, Records)>> {
    let Some(head) = shared.read_head::<Option<BatchHead>>()? else { return Ok(None) };
    let records = match head.form {
        BatchForm::Text => Records::Text(TextBatch {
            text: borrow(shared)?,
            bounds: borrow(shared)?,
            record_ends: borrow(shared)?,
            lines: borrow(shared)?,
        }),
        BatchForm::Rows => Records::Rows(CellBatch {
            names: borrow(shared)?,
            name_ends: borrow(shared)?,
            bytes: borrow(shared)?,
            key_lengths: borrow(shared)?,
            cell_counts: borrow(shared)?,
            columns: borrow(shared)?,
            value_lengths: borrow(shared)?,
            timestamps: borrow(shared)?,
            kinds: borrow(shared)?,
            ttls: borrow(shared)?,
        }),
        BatchForm::Groups => Records::Groups(PairBatch {
            bytes: borrow(shared)?,
            key_lengths: borrow(shared)?,
            value_counts: borrow(shared)?,
            order_lengths: borrow(shared)?,
            value_lengths: borrow(shared)?,
        }),
    };
    Ok(Some((head, records)))
}

fn read_side(store: Store, (name, offset, length): (WasmStr, u64, u32)) -> wasmtime::Result<(Option<Borrowed<u8>>,)> {
    let question = Report::ReadSide { name: cut(&name.to_str(&store)?, LINE_BYTES), offset, length };
    let answer = |shared: &mut Shared| Ok((shared.read_head::<bool>()?.then_some(borrow(shared)?),));
    store.data().link.lock().ask(&question, answer).map_err(refused)
}

/// Only for the result of an import.
fn borrow<T: bytemuck::Pod>(shared: &mut Shared) -> Result<Borrowed<T>> {
    // SAFETY: the host waits for its turn. wasmtime copies a result into the instance and drops it as the import
    // returns, and lets the instance's allocator call no import meanwhile, so nothing is written before then.
    unsafe { shared.borrow_list() }
}
