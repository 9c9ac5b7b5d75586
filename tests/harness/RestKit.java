import java.nio.file.Path;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.RESTCompatibilityKitCatalogTests;

/** The compatibility kit's tests of tables, with those that its own server cannot pass turned on. */
public class RestKit extends RESTCompatibilityKitCatalogTests {
  @Override
  protected boolean supportsNamesWithSlashes() {
    return true;
  }

  @Override
  protected boolean supportsNestedNamespaces() {
    return true;
  }

  /** The kit would leave files directly under /tmp. */
  @Override
  protected String baseTableLocation(TableIdentifier table) {
    return "file:" + Path.of(System.getProperty("java.io.tmpdir"), table.toString());
  }
}
