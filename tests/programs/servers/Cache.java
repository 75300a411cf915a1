// Cache PORT MIB: holds so much data, and answers every connection on loopback.
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

public class Cache {
	static byte[][] entries;

	public static void main(String[] arguments) throws Exception {
		entries = new byte[Integer.parseInt(arguments[1]) * 1024][];
		for (int i = 0; i < entries.length; i++)
			entries[i] = java.util.Arrays.copyOf(("ballast " + i).getBytes(), 1000);
		System.gc();

		ServerSocket listener = new ServerSocket(Integer.parseInt(arguments[0]), 9, InetAddress.getLoopbackAddress());
		while (true) {
			try (Socket connection = listener.accept()) {
				connection.getInputStream().read(new byte[100]);
				connection.getOutputStream().write("ready\n".getBytes());
			}
		}
	}
}
