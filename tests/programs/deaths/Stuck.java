import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/** Two threads deadlock, through a monitor and a lock. */
public class Stuck {
    static final Object stock = new Object();
    static final ReentrantLock till = new ReentrantLock();
    static final CountDownLatch bothHoldOne = new CountDownLatch(2);

    static void meet() {
        bothHoldOne.countDown();
        while (bothHoldOne.getCount() > 0) Thread.yield();
    }

    static void sell() {
        synchronized (stock) {
            meet();
            till.lock();
        }
    }

    static void restock() {
        till.lock();
        meet();
        synchronized (stock) {
            till.unlock();
        }
    }

    public static void main(String[] words) throws Exception {
        new Thread(Stuck::sell, "seller").start();
        new Thread(Stuck::restock, "stocker").start();
        bothHoldOne.await();
        Thread.sleep(200);
        System.out.println("ready");
        Thread.sleep(3600_000);
    }
}
