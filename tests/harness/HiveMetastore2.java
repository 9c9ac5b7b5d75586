import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.hadoop.hive.thrift.TUGIContainingTransport;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/**
 * Hive Metastore 2.3 with its lock tables, on the loopback port that the argument gives. Its own
 * main class would listen on every address. System properties configure it.
 */
public class HiveMetastore2 {
  public static void main(String[] arguments) throws Exception {
    var conf = new HiveConf();
    var handler = HiveMetaStore.newRetryingHMSHandler("metastore", conf, false);
    TxnDbUtil.prepDb(conf);
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    var options = new TThreadPoolServer.Args(socket);
    options.processor(new TUGIBasedProcessor<>(handler));
    options.transportFactory(new TUGIContainingTransport.Factory());
    new TThreadPoolServer(options).serve();
  }
}
