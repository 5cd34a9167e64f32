import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.atomic.LongAdder;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.hfile.*;

/** Prints the number of some cells and the sum of their hashes, which does not depend on how they are cut into files. */
public class Digest {
  static final LongAdder cells = new LongAdder(), sum = new LongAdder();

  public static void main(String[] args) {
    try {
      switch (args[0]) {
        case "files" -> files(args[1]);
        case "table" -> table(TableName.valueOf(args[1]));
        case "bill" -> bill(args[1]);
        default -> throw new IllegalArgumentException(args[0]);
      }
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.out.printf("%d cells %016x%n", cells.sum(), sum.sum());
    System.exit(0);
  }

  static void files(String folder) throws Exception {
    List<Path> files = Judge.storeFiles(new Path(folder));
    Tuned.inParallel(files.size(), part -> Judge.readFile(files.get(part), Digest::add));
  }

  static void table(TableName name) throws Exception {
    try (Connection hbase = ConnectionFactory.createConnection(Judge.conf)) {
      var regions = hbase.getRegionLocator(name).getStartEndKeys();
      Tuned.inParallel(regions.getFirst().length, part -> {
        Scan scan = new Scan().withStartRow(regions.getFirst()[part]).withStopRow(regions.getSecond()[part]);
        try (ResultScanner rows = hbase.getTable(name).getScanner(scan.readAllVersions().setCacheBlocks(false))) {
          for (Result row : rows) for (Cell cell : row.rawCells()) add(cell);
        }
      });
    }
  }

  /** The cells that the bill job must make of a file, which may be too large for any peer. */
  static void bill(String file) throws Exception {
    try (BufferedReader lines = new BufferedReader(new FileReader(file, StandardCharsets.ISO_8859_1), 1 << 20)) {
      for (String line; (line = lines.readLine()) != null; ) {
        Jobs.billCells(line.getBytes(StandardCharsets.ISO_8859_1), 0, line.length(), Digest::add);
      }
    }
  }

  static void add(Cell cell) {
    long hash = mix(cell.getTimestamp() * 256 + cell.getType().getCode());
    hash = hash(hash, cell.getRowArray(), cell.getRowOffset(), cell.getRowLength());
    hash = hash(hash, cell.getFamilyArray(), cell.getFamilyOffset(), cell.getFamilyLength());
    hash = hash(hash, cell.getQualifierArray(), cell.getQualifierOffset(), cell.getQualifierLength());
    sum.add(hash(hash, cell.getValueArray(), cell.getValueOffset(), cell.getValueLength()));
    cells.increment();
  }

  static long hash(long hash, byte[] bytes, int offset, int length) {
    for (int at = offset; at < offset + length; at++) hash = (hash ^ bytes[at] & 255) * 0x100000001b3L;
    return mix(hash + length);
  }

  static long mix(long hash) {
    hash = (hash ^ hash >>> 32) * 0x9e3779b97f4a7c15L;
    return hash ^ hash >>> 29;
  }
}
