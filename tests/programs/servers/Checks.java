import java.util.Random;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Works as a test suite does: many short cases, each on a new thread, some of which expect an exception. */
public class Checks {
    static volatile int passed;

    static void check(int seed) {
        TreeMap<String, Integer> map = new Random(seed).ints(4000).boxed()
            .collect(Collectors.toMap(String::valueOf, number -> number, (first, second) -> first, TreeMap::new));
        try {
            map.get("missing").intValue();
        } catch (NullPointerException expected) {
            passed++;
        }
    }

    public static void main(String[] words) throws InterruptedException {
        for (int i = 0; i < 2000; i++) {
            int seed = i;
            Thread thread = new Thread(() -> check(seed));
            thread.start();
            thread.join();
        }
        System.exit(passed == 2000 ? 0 : 1);
    }
}
