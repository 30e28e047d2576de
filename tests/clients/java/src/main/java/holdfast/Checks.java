package holdfast;

import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;

/** What the scenarios use in place of a test framework. */
final class Checks {
    static final int PATIENCE_MS = 30_000;

    private Checks() {}

    /** A list of addresses from a list of ports, both with commas. */
    static String onLoopback(String ports) {
        return ports.replaceAll("\\d+", "127.0.0.1:$0");
    }

    static <T> T next(BlockingQueue<T> inbox) throws InterruptedException {
        return Objects.requireNonNull(inbox.poll(PATIENCE_MS, TimeUnit.MILLISECONDS), "timed out");
    }

    static void expect(Object expected, Object actual) {
        if (!Objects.deepEquals(expected, actual)) {
            throw new AssertionError("expected " + expected + ", got " + actual);
        }
    }
}
