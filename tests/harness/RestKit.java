import java.nio.file.Path;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.RESTCompatibilityKitCatalogTests;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The compatibility kit's tests of tables, with those that it leaves out by default turned on. */
public class RestKit extends RESTCompatibilityKitCatalogTests {
  private boolean asksForEmptyNamespace;

  @Override
  protected boolean supportsNamesWithSlashes() {
    return true;
  }

  @Override
  protected boolean supportsNestedNamespaces() {
    return true;
  }

  @Override
  protected boolean supportsEmptyNamespace() {
    return asksForEmptyNamespace;
  }

  /** Unlike its kin, this one does not create such a namespace. */
  @Test
  @Override
  public void listNamespacesWithEmptyNamespace() {
    asksForEmptyNamespace = true;
    super.listNamespacesWithEmptyNamespace();
  }

  @Test
  @Override
  public void createTableInUniqueLocation() {
    super.createTableInUniqueLocation();
  }

  /** The kit would leave files directly under /tmp. */
  @Override
  protected String baseTableLocation(TableIdentifier table) {
    return "file:" + Path.of(System.getProperty("java.io.tmpdir"), table.toString());
  }

  /** The kit clears only some namespaces, and only before a test, but its next class needs none. */
  @AfterEach
  void dropNamespaces() {
    catalog().listNamespaces().stream()
        .filter(namespace -> !namespace.equals(Namespace.of("default")))
        .forEach(this::drop);
  }

  private void drop(Namespace namespace) {
    catalog().listNamespaces(namespace).forEach(this::drop);
    catalog().listTables(namespace).forEach(catalog()::dropTable);
    catalog().dropNamespace(namespace);
  }
}
