import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.fs.HFileSystem;
import org.apache.hadoop.hbase.io.compress.Compression;
import org.apache.hadoop.hbase.io.encoding.DataBlockEncoding;
import org.apache.hadoop.hbase.io.hfile.*;
import org.apache.hadoop.hbase.regionserver.*;
import org.apache.hadoop.hbase.tool.BulkLoadHFiles;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.ChecksumType;

/**
 * HBase's side of the tests of the HFile format.
 *
 * <p>`check CELLS DIR` reads each file of DIR in every way that a region server does. `write CELLS DIR SETTINGS...`
 * writes a file for each list of settings, and names it so. `load TABLE DIR ROWS` bulk-loads DIR and prints what gets
 * of the rows find. A line of CELLS is row, qualifier, timestamp, type code, TTL or 0, and value, with tabs between.
 */
public class Formats {
  static final Configuration conf = Judge.conf;
  static final byte[] FAMILY = Bytes.toBytes("info");

  public static void main(String[] args) throws Exception {
    if (args[0].equals("load")) {
      load(TableName.valueOf(args[1]), new Path(args[2]), lines(args[3]));
    } else {
      List<KeyValue> cells = lines(args[1]).stream().map(Formats::parse).toList();
      if (args[0].equals("write")) {
        for (int i = 3; i < args.length; i++) write(new Path(args[2], args[i]), cells);
      } else {
        CacheConfig cache = new CacheConfig(conf, new LruBlockCache(256 << 20, 4096, false));
        for (Path file : Judge.storeFiles(new Path(args[2]))) check(file, cells, cache);
      }
    }
    Judge.out.flush();
    System.exit(0);
  }

  static List<String> lines(String file) throws IOException {
    return Files.readAllLines(java.nio.file.Path.of(file));
  }

  static KeyValue parse(String line) {
    String[] field = line.split("\t", -1);
    long ttl = Long.parseLong(field[4]);
    List<Tag> tags = ttl == 0 ? List.of() : List.of(new ArrayBackedTag(TagType.TTL_TAG_TYPE, Bytes.toBytes(ttl)));
    return new KeyValue(Bytes.toBytesBinary(field[0]), FAMILY, Bytes.toBytesBinary(field[1]), Long.parseLong(field[2]),
        KeyValue.Type.codeToType(Byte.parseByte(field[3])), Bytes.toBytesBinary(field[5]), tags);
  }

  /** The name is codec, encoding, bloom, checksum and block size, and then any of: tags, compressed, mvcc, v2, tagN. */
  static void write(Path file, List<KeyValue> cells) throws IOException {
    List<String> words = List.of(file.getName().split(","));
    conf.setInt(HFileBlockIndex.MAX_CHUNK_SIZE_KEY, 512);
    conf.setInt("io.storefile.bloom.block.size", 64);
    conf.setInt("RowPrefixBloomFilter.prefix_length", 3);
    HFileContext context = new HFileContextBuilder().withCompression(Compression.Algorithm.valueOf(words.get(0)))
        .withDataBlockEncoding(DataBlockEncoding.valueOf(words.get(1))).withChecksumType(ChecksumType.valueOf(words.get(3)))
        .withBytesPerCheckSum(512).withBlockSize(Integer.parseInt(words.get(4))).withIncludesTags(words.contains("tags"))
        .withCompressTags(words.contains("compressed")).withIncludesMvcc(words.contains("mvcc")).build();
    StoreFileWriter writer = new StoreFileWriter.Builder(conf, CacheConfig.DISABLED, FileSystem.getLocal(conf).getRaw())
        .withFilePath(file).withBloomType(BloomType.valueOf(words.get(2))).withFileContext(context).build();
    // By default a tag that means nothing, in more variants than the dictionary of compressed tags holds.
    String last = words.get(words.size() - 1);
    byte type = last.matches("tag\\d+") ? Byte.parseByte(last.substring(3)) : 70;
    Random random = new Random(1);
    long number = 0;
    for (KeyValue cell : cells) {
      List<Tag> tags = new ArrayList<>(PrivateCellUtil.getTags(cell));
      if (random.nextBoolean()) tags.add(0, new ArrayBackedTag(type, Bytes.toBytes(random.nextInt(150))));
      Cell tagged = PrivateCellUtil.createCell(cell, tags);
      PrivateCellUtil.setSequenceId(tagged, number * number * number++);
      writer.append(tagged);
    }
    writer.appendMetadata(42, false);
    writer.close();
    if (words.contains("v2")) toVersion2(file, cells.size());
  }

  /** HBase 2 reads version 2, but no longer writes it. Without tags, only the trailer's size and number differ. */
  static void toVersion2(Path file, int cells) throws IOException {
    java.nio.file.Path path = java.nio.file.Path.of(file.toUri().getPath());
    byte[] bytes = Files.readAllBytes(path);
    Files.write(path, Bytes.add(Arrays.copyOf(bytes, bytes.length - 4096 + 208), new byte[] {3, 0, 0, 2}));
    try (HFile.Reader reader = Judge.open(file)) {
      require(reader.getTrailer().getMajorVersion() == 2 && reader.getEntries() == cells, file, "version 2");
    }
  }

  static void check(Path file, List<KeyValue> cells, CacheConfig cache) throws Exception {
    StoreFileInfo checking = StoreFileInfo.createStoreFileInfoForHFile(conf, new HFileSystem(conf, true), file, true);
    HStoreFile storeFile = new HStoreFile(checking, BloomType.ROW, cache, new BloomFilterMetrics());
    storeFile.initReader();
    StoreFileReader reader = storeFile.getReader();
    HFileScanner scanner = reader.getScanner(true, true);
    int count = 0;
    for (boolean more = scanner.seekTo(); more; more = scanner.next()) requireSame(scanner.getCell(), cells.get(count++), file);
    require(count == cells.size() && count == reader.getEntries() && storeFile.isBulkLoadResult(), file, "the count");
    require(CellUtil.equals(reader.getFirstKey().get(), cells.get(0)), file, "the first key");
    require(CellUtil.equals(reader.getLastKey().get(), cells.get(count - 1)), file, "the last key");
    long latest = cells.stream().mapToLong(Cell::getTimestamp).max().getAsLong();
    require(storeFile.getMaximumTimestamp().getAsLong() == latest, file, "the time range");
    checkSeeks(scanner, cells, file);
    int turnedAway = checkBlooms(reader, cells, file);
    Cell middle = reader.midKey().get();
    long before = cells.stream().filter(cell -> reader.getComparator().compare(cell, middle) < 0).count();
    // HBase only counts a wrong checksum, and reads on.
    require(HFile.getAndResetChecksumFailuresCount() == 0, file, "a checksum");
    int levels = reader.getHFileReader().getTrailer().getNumDataIndexLevels();
    Judge.out.printf("%s %s %d %d %d%n", file.getName(), reader.getBloomFilterType(), levels, turnedAway, 100 * before / count);
    storeFile.closeStoreFile(false);
  }

  static void checkSeeks(HFileScanner scanner, List<KeyValue> cells, Path file) throws IOException {
    for (int i = 0; i < cells.size(); i++) {
      KeyValue cell = cells.get(i);
      require(scanner.seekTo(cell) == 0, file, "a seek to " + cell);
      requireSame(scanner.getCell(), cell, file);
      if (i > 0 && CellUtil.matchingRows(cell, cells.get(i - 1))) continue;
      Cell rowStart = PrivateCellUtil.createFirstOnRow(cell);
      require(StoreFileScanner.seekAtOrAfter(scanner, rowStart), file, "a seek to the row of " + cell);
      requireSame(scanner.getCell(), cell, file);
      require(scanner.seekBefore(rowStart) == i > 0, file, "a seek before " + cell);
      if (i > 0) requireSame(scanner.getCell(), cells.get(i - 1), file);
    }
  }

  /** HBase passes every get once it finds a filter faulty, so this gives the percentage of missing rows turned away. */
  static int checkBlooms(StoreFileReader reader, List<KeyValue> cells, Path file) throws Exception {
    Method passes = StoreFileReader.class.getDeclaredMethod("passesBloomFilter", Scan.class, SortedSet.class);
    passes.setAccessible(true);
    int turnedAway = 0, withoutMarker = 0;
    for (int i = 0; i < cells.size(); i++) {
      KeyValue cell = cells.get(i);
      byte[] row = CellUtil.cloneRow(cell), missing = {(byte) (i % 100), 1, (byte) (i / 100)};
      SortedSet<byte[]> column = new TreeSet<>(Bytes.BYTES_COMPARATOR);
      column.add(CellUtil.cloneQualifier(cell));
      require((Boolean) passes.invoke(reader, new Scan(new Get(row)), column), file, "the bloom filter at " + cell);
      if (!(Boolean) passes.invoke(reader, new Scan(new Get(missing)), column)) turnedAway++;
      if (!reader.passesDeleteFamilyBloomFilter(row, 0, row.length)) {
        require(!PrivateCellUtil.isDeleteFamily(cell) && !PrivateCellUtil.isDeleteFamilyVersion(cell), file, "a marker's filter");
        withoutMarker++;
      }
    }
    require(withoutMarker > 0 || reader.getBloomFilterType() == BloomType.ROWCOL, file, "the filter of markers");
    return 100 * turnedAway / cells.size();
  }

  static void requireSame(Cell found, Cell expected, Path file) {
    if (!CellUtil.equals(found, expected) || !CellUtil.matchingValue(found, expected) || !CellUtil.matchingTags(found, expected)) {
      throw new AssertionError(file + ": " + found + " instead of " + expected);
    }
  }

  static void require(boolean condition, Path file, String what) {
    if (!condition) throw new AssertionError(file + ": " + what + " is wrong");
  }

  /** Prints the rows three times: by gets, by a reversed scan, and by gets after a major compaction. */
  static void load(TableName name, Path folder, List<String> rows) throws Exception {
    try (Connection hbase = ConnectionFactory.createConnection(conf); Admin admin = hbase.getAdmin()) {
      Judge.create(admin, name, new String[] {"info,VERSIONS=5,BLOOMFILTER=ROW"});
      try (Table table = hbase.getTable(name)) {
        BulkLoadHFiles.create(conf).bulkLoad(name, folder);
        List<Get> gets = rows.stream().map(row -> new Get(Bytes.toBytesBinary(row)).readAllVersions()).toList();
        print(List.of(table.get(gets)));
        LinkedList<Result> reversed = new LinkedList<>();
        table.getScanner(new Scan().setReversed(true).readAllVersions()).forEach(reversed::addFirst);
        print(reversed);
        admin.majorCompact(name);
        ServerName server = hbase.getRegionLocator(name).getAllRegionLocations().get(0).getServerName();
        for (int tries = 0; admin.getRegionMetrics(server, name).get(0).getStoreFileCount() != 1; tries++) {
          require(tries < 600, folder, "the compaction");
          Thread.sleep(100);
        }
        print(List.of(table.get(gets)));
      } finally {
        admin.disableTable(name);
        admin.deleteTable(name);
      }
    }
  }

  static void print(List<Result> rows) {
    for (Result row : rows) if (!row.isEmpty()) row.listCells().forEach(Judge::print);
  }
}
