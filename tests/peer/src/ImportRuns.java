import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.mapreduce.ImportTsv;
import org.apache.hadoop.util.ToolRunner;

/**
 * Runs HBase's ImportTsv in bulk mode, once for each list of its arguments, and prints each run's cells.
 * "--" ends a list, and a run's cells. The table that ImportTsv creates is dropped again.
 */
public class ImportRuns {
  public static void main(String[] args) throws Exception {
    List<String> run = new ArrayList<>();
    for (int at = 0; at < args.length; at++) {
      if (args[at].equals("--")) {
        importAndPrint(run.toArray(String[]::new), new Path("importtsv-" + at));
        run.clear();
      } else {
        run.add(args[at]);
      }
    }
    Judge.out.flush();
    System.exit(0);
  }

  static void importAndPrint(String[] args, Path output) throws Exception {
    Configuration conf = Cluster.client();
    conf.setInt("mapreduce.client.completion.pollinterval", 50);
    conf.set(ImportTsv.BULK_OUTPUT_CONF_KEY, output.toString());
    if (ToolRunner.run(conf, new ImportTsv(), args) != 0) System.exit(1);
    for (Path file : Judge.storeFiles(output)) Judge.printFile(file);
    Judge.out.println("--");
    try (Connection hbase = ConnectionFactory.createConnection(conf); Admin admin = hbase.getAdmin()) {
      TableName table = TableName.valueOf(args[args.length - 2]);
      admin.disableTable(table);
      admin.deleteTable(table);
    }
  }
}
