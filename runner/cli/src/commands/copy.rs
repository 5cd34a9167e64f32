use anyhow::Result;
use jobs::{Location, OutputOptions, Program, Request, Shares};

use crate::options::{JobOptions, TableIn};
use crate::session::Session;

const EXAMPLES: &str = "\
Examples:
  runner copy hbase://master:16000/ns1:orders ns1:orders             from a cluster into the embedded store
  runner copy snapshot:s3://backup/hbase#may hbase:///orders --create
  runner copy bill hfiles:out --prefix 201404";

/// Copy cells, with all their versions, from one location to another
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Copy {
    /// A table's name, or any location of cells
    #[arg(value_parser = Location::of_cells)]
    source: Location,

    /// The same. A new table gets the source's families and regions
    #[arg(value_parser = Location::of_cells)]
    target: Location,

    /// Also delete markers, and the cells that they hide
    #[arg(long, help_heading = "Table in")]
    raw: bool,

    #[command(flatten)]
    job: JobOptions,

    #[command(flatten)]
    table: TableIn,
}

impl Copy {
    pub fn run(self, session: &Session) -> Result<()> {
        let environment = session.environment()?;
        let mut table = self.table.resolve();
        table.selection.raw = self.raw;
        let (plugin, schema) = jobs::copy_plugin(&self.source, &table, &environment)?;
        let out = OutputOptions { modelled_on: Some(schema), ..OutputOptions::default() };
        let request = Request {
            inputs: vec![self.source.to_string()],
            output: Some(self.target),
            table,
            out,
            ..Request::default()
        };
        let shares = Shares::without_workers(session.threads(), self.job.memory)?;
        self.job.run(request, Program { plugin: &plugin, hash: None }, shares, &environment)
    }
}
