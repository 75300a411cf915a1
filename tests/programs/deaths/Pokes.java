import sun.misc.Unsafe;

/** Pokes HOW: writes to memory that is not there, from one of two methods. */
public class Pokes {
    static void first(Unsafe memory) {
        memory.putLong(16, 1);
    }

    static void second(Unsafe memory) {
        memory.putLong(16, 2);
    }

    public static void main(String[] words) throws Exception {
        java.lang.reflect.Field hidden = Unsafe.class.getDeclaredField("theUnsafe");
        hidden.setAccessible(true);
        if (words[0].equals("first")) {
            first((Unsafe) hidden.get(null));
        }
        second((Unsafe) hidden.get(null));
    }
}
