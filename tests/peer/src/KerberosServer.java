import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.*;
import org.apache.hadoop.ipc.*;

/** Hadoop's own RPC server, set up to want Kerberos. Prints its port, and ends with its standard input. */
public class KerberosServer {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.set("hadoop.security.authentication", "kerberos");
    Server server = new Server(Cluster.HOST, 0, LongWritable.class, 1, conf) {
      @Override public Writable call(RPC.RpcKind kind, String protocol, Writable request, long time) { return request; }
    };
    server.start();
    System.out.println(server.getPort());
    System.in.readAllBytes();
    System.exit(0);
  }
}
