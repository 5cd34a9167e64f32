import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.Callable;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.hfile.HFile;
import org.apache.hadoop.hbase.tool.BulkLoadHFiles;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Does to the cluster what tests ask, a step for each line of input, so that one JVM serves them all.
 * A step's words are separated by tabs. Its output ends with the line `=done` or `=failed REASON`.
 */
public class Steps {
  static final String HDFS = "hdfs://" + Cluster.HOST + ":" + Cluster.NAMENODE;
  static Connection hbase;
  static Admin admin;
  static FileSystem hdfs;

  public static void main(String[] args) throws Exception {
    hbase = ConnectionFactory.createConnection(Judge.conf);
    admin = hbase.getAdmin();
    hdfs = new Path(HDFS).getFileSystem(Judge.conf);
    BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = lines.readLine()) != null; Judge.out.flush()) {
      try {
        String[] words = line.split("\t");
        String[] rest = Arrays.copyOfRange(words, 2, words.length);
        if (words[1].contains("/")) onPath(words[0], new Path(words[1]), rest);
        else onTable(words[0], TableName.valueOf(words[1]), rest);
        Judge.out.println("=done");
      } catch (Exception failure) {
        Judge.out.println("=failed " + failure.toString().lines().findFirst().orElse(""));
      }
    }
    System.exit(0);
  }

  static void onTable(String verb, TableName table, String[] args) throws Exception {
    switch (verb) {
      case "create" -> create(table, args);
      case "put" -> {
        System.setIn(new FileInputStream(args[0]));
        Judge.put(hbase, table);
      }
      case "put-with-ttl" -> hbase.getTable(table).put(new Put(Bytes.toBytes(args[0]))
          .addColumn(Bytes.toBytes(args[1]), Bytes.toBytes("q"), Long.parseLong(args[2]), Bytes.toBytes("v")).setTTL(Long.parseLong(args[3])));
      case "load" -> BulkLoadHFiles.create(Judge.conf).bulkLoad(table, new Path(args[0]));
      case "scan" -> Judge.scan(hbase, table, args.length > 0 ? Integer.parseInt(args[0]) : 1);
      case "get-each" -> getEach(table);
      case "exists" -> Judge.out.println(admin.tableExists(table));
      case "regions" -> admin.getRegions(table).stream().sorted().forEach(region -> Judge.out.println(Bytes.toStringBinary(region.getStartKey())));
      case "formats" -> formats(table);
      case "flush" -> admin.flush(table);
      case "compact" -> compact(table);
      case "split" -> split(table, Bytes.toBytesBinary(args[0]));
      case "merge" -> admin.mergeRegionsAsync(admin.getRegions(table).stream().map(RegionInfo::getRegionName).toArray(byte[][]::new), false).get();
      case "move" -> move(table);
      case "disable" -> admin.disableTable(table);
      case "truncate" -> admin.truncateTable(table, true);
      case "snapshot" -> admin.snapshot(args[0], table);
      case "restore" -> {
        admin.disableTable(table);
        admin.restoreSnapshot(args[0]);
        admin.enableTable(table);
      }
      case "clone" -> admin.cloneSnapshot(args[0], table);
      case "snapshots" -> admin.listSnapshots().stream().filter(one -> one.getTableName().equals(table)).forEach(one -> Judge.out.println(one.getName()));
      default -> throw new IllegalArgumentException(verb);
    }
  }

  static void onPath(String verb, Path path, String[] args) throws Exception {
    switch (verb) {
      case "home" -> {
        hdfs.mkdirs(path, new FsPermission("700"));
        hdfs.setOwner(path, args[0], args[0]);
      }
      case "list" -> Arrays.stream(hdfs.listStatus(path)).forEach(entry -> Judge.out.println(entry.getPermission() + " " + entry.getPath().getName()));
      case "chmod" -> hdfs.setPermission(path, new FsPermission(args[0]));
      case "remove" -> hdfs.delete(path, true);
      case "move" -> {
        hdfs.mkdirs(new Path(args[0]).getParent());
        if (!hdfs.rename(path, new Path(args[0]))) throw new IOException("cannot move " + path);
      }
      case "copy" -> {
        Path target = new Path(args[0]);
        FileUtil.copy(path.getFileSystem(Judge.conf), path, target.getFileSystem(Judge.conf), target, false, Judge.conf);
      }
      default -> throw new IllegalArgumentException(verb);
    }
  }

  /** As `peer create`, and `+KEY=VALUE` sets an attribute of the table. */
  static void create(TableName table, String[] specs) throws IOException {
    Judge.create(admin, table, Arrays.stream(specs).filter(spec -> !spec.startsWith("+")).toArray(String[]::new));
    TableDescriptor plain = admin.getDescriptor(table);
    TableDescriptorBuilder builder = TableDescriptorBuilder.newBuilder(plain);
    Arrays.stream(specs).filter(spec -> spec.startsWith("+")).map(spec -> spec.substring(1).split("=", 2)).forEach(pair -> builder.setValue(pair[0], pair[1]));
    if (!builder.build().equals(plain)) admin.modifyTable(builder.build());
  }

  /** Prints the table by a get of each column of each row, which takes the bloom filters and the index. */
  static void getEach(TableName name) throws IOException {
    try (Table table = hbase.getTable(name); ResultScanner backwards = table.getScanner(new Scan().setReversed(true))) {
      Deque<Get> gets = new ArrayDeque<>();
      for (Result row : backwards) {
        Cell[] cells = row.rawCells();
        for (int i = cells.length - 1; i >= 0; i--) {
          gets.addFirst(new Get(row.getRow()).addColumn(CellUtil.cloneFamily(cells[i]), CellUtil.cloneQualifier(cells[i])));
        }
      }
      List<Get> all = new ArrayList<>(gets);
      for (int at = 0; at < all.size(); at += 1000) {
        for (Result row : table.get(all.subList(at, Math.min(at + 1000, all.size())))) for (Cell cell : row.rawCells()) Judge.print(cell);
      }
    }
  }

  static Path folder(TableName table) { return new Path(HDFS + "/hbase/data/" + table.getNamespaceAsString() + "/" + table.getQualifierAsString()); }

  /** Prints the family, codec and encoding of each store file. */
  static void formats(TableName table) throws IOException {
    for (Path file : Judge.storeFiles(folder(table))) {
      try (HFile.Reader reader = Judge.open(file)) {
        Judge.out.println(file.getParent().getName() + " " + reader.getTrailer().getCompressionCodec() + " " + reader.getDataBlockEncoding());
      }
    }
  }

  static void compact(TableName table) throws Exception {
    long start = System.currentTimeMillis();
    admin.majorCompact(table);
    await(() -> {
      for (ServerName server : admin.getRegionServers()) {
        for (RegionMetrics region : admin.getRegionMetrics(server, table)) {
          if (region.getStoreFileCount() > 0 && region.getLastMajorCompactionTimestamp() < start) return false;
        }
      }
      return admin.getCompactionState(table) == CompactionState.NONE;
    });
  }

  static void split(TableName table, byte[] key) throws Exception {
    RegionInfo region = hbase.getRegionLocator(table).getRegionLocation(key, true).getRegion();
    admin.splitRegionAsync(region.getRegionName(), key).get();
  }

  /** Moves every region to another server. */
  static void move(TableName table) throws Exception {
    for (HRegionLocation location : hbase.getRegionLocator(table).getAllRegionLocations()) {
      ServerName other = admin.getRegionServers().stream().filter(server -> !server.equals(location.getServerName())).findAny().orElseThrow();
      admin.move(location.getRegion().getEncodedNameAsBytes(), other);
    }
  }

  static void await(Callable<Boolean> condition) throws Exception {
    for (int tries = 0; !condition.call(); tries++) {
      if (tries == 1200) throw new IOException("waited in vain");
      Thread.sleep(100);
    }
  }
}
