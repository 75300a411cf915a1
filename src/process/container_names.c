/* Docker and Podman join one of these adjectives to one of these surnames, and add a digit if that name is taken. */
#include "process/container_names.h"

#include "base/text.h"

static const char adjectives[] =
	"admiring adoring affectionate agitated amazing angry awesome beautiful blissful bold boring brave busy "
	"charming clever compassionate competent condescending confident cool cranky crazy dazzling determined "
	"distracted dreamy eager ecstatic elastic elated elegant eloquent epic exciting fervent festive flamboyant "
	"focused friendly frosty funny gallant gifted goofy gracious great happy hardcore heuristic hopeful hungry "
	"infallible inspiring intelligent interesting jolly jovial keen kind laughing loving lucid magical modest "
	"musing mystifying naughty nervous nice nifty nostalgic objective optimistic peaceful pedantic pensive "
	"practical priceless quirky quizzical recursing relaxed reverent romantic sad serene sharp silly sleepy "
	"stoic strange stupefied suspicious sweet tender thirsty trusting unruffled upbeat vibrant vigilant "
	"vigorous wizardly wonderful xenodochial youthful zealous zen ";

static const char surnames[] =
	"agnesi albattani allen almeida antonelli archimedes ardinghelli aryabhata austin babbage banach banzai "
	"bardeen bartik bassi beaver bell benz bhabha bhaskara black blackburn blackwell bohr booth borg bose "
	"bouman boyd brahmagupta brattain brown buck burnell cannon carson cartwright carver cerf chandrasekhar "
	"chaplygin chatelet chatterjee chaum chebyshev clarke cohen colden cori cray curie curran darwin davinci "
	"dewdney dhawan diffie dijkstra dirac driscoll dubinsky easley edison einstein elbakyan elgamal elion "
	"ellis engelbart euclid euler faraday feistel fermat fermi feynman franklin gagarin galileo galois ganguly "
	"gates gauss germain goldberg goldstine goldwasser golick goodall gould greider grothendieck haibt "
	"hamilton haslett hawking heisenberg hellman hermann herschel hertz heyrovsky hodgkin hofstadter hoover "
	"hopper hugle hypatia ishizaka jackson jang jemison jennings jepsen johnson joliot jones kalam kapitsa "
	"kare keldysh keller kepler khayyam khorana kilby kirch knuth kowalevski lalande lamarr lamport leakey "
	"leavitt lederberg lehmann lewin lichterman liskov lovelace lumiere mahavira margulis matsumoto maxwell "
	"mayer mccarthy mcclintock mclaren mclean mcnulty meitner mendel mendeleev meninsky merkle mestorf "
	"mirzakhani montalcini moore morse moser murdock napier nash neumann newton nightingale nobel noether "
	"northcutt noyce panini pare pascal pasteur payne perlman pike poincare poitras proskuriakova ptolemy "
	"raman ramanujan rhodes ride ritchie robinson roentgen rosalind rubin saha sammet sanderson satoshi shamir "
	"shannon shaw shirley shockley shtern sinoussi snyder solomon spence stonebraker sutherland swanson swartz "
	"swirles taussig tesla tharp thompson torvalds tu turing varahamihira vaughan villani visvesvaraya volhard "
	"wescoff wilbur wiles williams williamson wilson wing wozniak wright wu yalow yonath zhukovsky ";

static bool has_word(const char *words, const char *word, size_t length)
{
	for (; *words; words = strchr(words, ' ') + 1)
		if (strncmp(words, word, length) == 0 && words[length] == ' ')
			return true;
	return false;
}

bool container_name_is_made_up(const char *name)
{
	size_t adjective_length = strcspn(name, "_");
	const char *surname = text_after(name + adjective_length, "_");
	if (!surname)
		return false;
	size_t surname_length = strcspn(surname, "0123456789");
	return strlen(surname + surname_length) <= 1 && has_word(adjectives, name, adjective_length) &&
	       has_word(surnames, surname, surname_length);
}
